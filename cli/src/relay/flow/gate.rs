//! What a type must get past before it may fetch: a usable link, places in the window, and permits.

use std::sync::Arc;
use std::time::Duration;

use tidegate::{Class, Reason, Reservation};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::depths::READING_INTERVAL;
use super::ports::Broker;
use super::publisher::Publisher;
use super::window::{Places, Window};

/// How long a type keeps its places while it waits for permits, before it asks again what holds it.
const HOLD: Duration = Duration::from_millis(250);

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
    pub async fn turn(&mut self, known: usize, most: usize) -> Turn<B> {
        loop {
            link_becomes(&mut self.link, |link| matches!(link, LinkState::Usable(_))).await;
            let mut places = self.window.take(known, most).await;
            let Some(permits) = self.permits(places.count() as u32).await else {
                drop(places);
                self.opened().await;
                continue;
            };
            let publisher = self.link.borrow().publisher();
            if let Some(publisher) = publisher.filter(|publisher| publisher.broker().is_connected()) {
                places.keep(permits.len() as usize);
                return Turn { permits, places, publisher };
            }
            drop((permits, places));
            sleep(READING_INTERVAL).await;
        }
    }

    /// Waits out what stops the types behind this one too. `None` if it may be stopped alone.
    async fn permits(&self, most: u32) -> Option<Reservation> {
        loop {
            let reason = match self.class.try_reserve(most) {
                Ok(permits) => return Some(permits),
                Err(rejected) => rejected.reason(),
            };
            if !matches!(reason, Reason::Sensor | Reason::InFlight) {
                return None;
            }
            match timeout(HOLD, self.class.reserve(most, None)).await {
                Ok(answer) => return answer.ok(),
                Err(_) if reason == Reason::Sensor => {}
                Err(_) => return None,
            }
        }
    }

    /// Waits for a permit and hands it back: one that is kept through another wait goes stale, and
    /// a thousand stale permits are a flood.
    async fn opened(&self) {
        while let Err(rejected) = self.class.reserve(1, None).await {
            sleep(rejected.retry_after()).await;
        }
    }
}
