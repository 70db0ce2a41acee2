//! What a type must get past before it may fetch: a usable link, places in the window, and permits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tidegate::{Class, Reservation};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::depths::{Depths, READING_INTERVAL};
use super::ports::Broker;
use super::publisher::Publisher;
use super::window::{Places, Window};

/// How long a type keeps its places while it waits for permits, before it asks again what holds it.
const HOLD: Duration = Duration::from_millis(250);

/// The same under its own rate. With none, types that stand in line would hand their permits round for ever.
const BRIEF_HOLD: Duration = Duration::from_millis(1);

pub enum LinkState<B> {
    Usable(Arc<Publisher<B>>),
    /// By an alarm, which stops every replica alike.
    Blocked,
    Lost,
}

pub struct Gate<B> {
    pub class: Class,
    pub window: Arc<Window>,
    pub link: watch::Receiver<LinkState<B>>,
}

pub struct Turn<B> {
    pub permits: Reservation,
    pub places: Places,
    pub publisher: Arc<Publisher<B>>,
}

impl<B> LinkState<B> {
    pub fn publisher(&self) -> Option<Arc<Publisher<B>>> {
        match self {
            Self::Usable(publisher) => Some(publisher.clone()),
            Self::Blocked | Self::Lost => None,
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost)
    }
}

/// Waits for a state of the link. Once its keeper is gone, none comes.
pub async fn link_becomes<B>(
    link: &mut watch::Receiver<LinkState<B>>,
    is_awaited: fn(&LinkState<B>) -> bool,
) {
    if link.wait_for(is_awaited).await.is_err() {
        std::future::pending().await
    }
}

impl<B: Broker> Gate<B> {
    /// For 1 to `most` events, of a type that is known to have `known`.
    pub async fn turn(&mut self, known: usize, most: usize, depths: &Depths) -> Turn<B> {
        loop {
            link_becomes(&mut self.link, |link| matches!(link, LinkState::Usable(_))).await;
            let places = self.window.take(known, most).await;
            let Some((permits, mut places)) = self.permits(places, depths).await else { continue };
            let publisher = self.link.borrow().publisher();
            if let Some(publisher) = publisher.filter(|publisher| publisher.broker().is_connected()) {
                places.keep(permits.len() as usize);
                return Turn { permits, places, publisher };
            }
            drop((permits, places));
            sleep(READING_INTERVAL).await;
        }
    }

    /// Keeps the places through a wait that the types behind this one share, such as for a queue to fall.
    /// It never uses `try_reserve`, whose every failure would count as a refusal.
    async fn permits(&self, places: Places, depths: &Depths) -> Option<(Reservation, Places)> {
        let mut reserving = pin!(self.class.reserve(places.count() as u32, None));
        let answer = loop {
            let is_shut = self.window.is_shut_at(depths.pressure());
            let hold = if is_shut || self.class.rate().is_infinite() { HOLD } else { BRIEF_HOLD };
            match timeout(hold, &mut reserving).await {
                Ok(Ok(permits)) => return Some((permits, places)),
                Err(_) if is_shut => {}
                answer => break answer,
            }
        };
        drop(places);
        // Permits that come now are handed back: kept through the wait for places, a thousand are a flood.
        if let Err(rejected) = if let Ok(answer) = answer { answer } else { reserving.await } {
            sleep(rejected.retry_after()).await;
        }
        None
    }
}
