//! The smallest executor that can drive the engine's own waiting admission, in a repeatable order.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};

use crate::sim::traffic::Request;

struct SlotWaker {
    slot: usize,
    woken: Sender<usize>,
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        // The receiver is gone only while the run is torn down.
        let _ = self.woken.send(self.slot);
    }
}

type Task<T> = (Request, Pin<Box<dyn Future<Output = T>>>);

pub struct Waiters<T> {
    slots: Vec<(Waker, Option<Task<T>>)>,
    free: VecDeque<usize>,
    sender: Sender<usize>,
    woken: Receiver<usize>,
}

impl<T> Waiters<T> {
    pub fn new() -> Self {
        let (sender, woken) = channel();
        Self { slots: Vec::new(), free: VecDeque::new(), sender, woken }
    }

    pub fn count(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// Returns the output if it is ready at once, and else keeps the future and returns its slot.
    pub fn start(&mut self, request: Request, future: impl Future<Output = T> + 'static) -> Result<T, usize> {
        let slot = self.free.pop_front().unwrap_or_else(|| {
            let slot = self.slots.len();
            self.slots.push((Arc::new(SlotWaker { slot, woken: self.sender.clone() }).into(), None));
            slot
        });
        self.slots[slot].1 = Some((request, Box::pin(future)));
        self.poll(slot).map(|(_, output)| output).ok_or(slot)
    }

    pub fn cancel(&mut self, slot: usize) {
        self.slots[slot].1 = None;
        self.free.push_back(slot);
    }

    pub fn next_ready(&mut self) -> Option<(Request, T)> {
        if self.count() == 0 {
            return None;
        }
        loop {
            if let Some(ready) = self.poll(self.woken.try_recv().ok()?) {
                return Some(ready);
            }
        }
    }

    fn poll(&mut self, slot: usize) -> Option<(Request, T)> {
        let (waker, task) = &mut self.slots[slot];
        let Poll::Ready(output) = task.as_mut()?.1.as_mut().poll(&mut Context::from_waker(waker)) else {
            return None;
        };
        self.free.push_back(slot);
        task.take().map(|(request, _)| (request, output))
    }
}
