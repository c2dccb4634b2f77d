//! A lock-free queue into a loop.
//!
//! Each sending thread has a queue of its own, and all ring one doorbell. With a shared queue, a sender that is
//! preempted in the middle of a push would hold up a receiver of higher priority.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use heapless::spsc::{Consumer, Producer, Queue};

use super::Doorbell;

/// A queue that holds `N - 1` items and rings `doorbell`. Its memory is freed by whichever end is dropped last.
pub fn queue<T: Send + 'static, const N: usize>(doorbell: Doorbell) -> (Sender<T>, Receiver<T>) {
    let mut pointer = NonNull::from(Box::leak(Box::new(Queue::<T, N>::new())));
    // SAFETY: The pointer is valid and not yet shared. Each end holds the storage, and so never outlives it.
    let (producer, consumer) = unsafe { pointer.as_mut() }.split();
    let storage: Arc<dyn Send + Sync> = Arc::new(Storage(pointer));
    (Sender { producer, doorbell, _storage: storage.clone() }, Receiver { consumer, _storage: storage })
}

/// Owns a queue that its two ends borrow.
struct Storage<Q>(NonNull<Q>);

// SAFETY: All that it does with the queue is to drop it, which any thread may do if the queue is `Send`.
unsafe impl<Q: Send> Send for Storage<Q> {}
// SAFETY: A shared reference gives no access to the queue.
unsafe impl<Q: Send> Sync for Storage<Q> {}

impl<Q> Drop for Storage<Q> {
    fn drop(&mut self) {
        // SAFETY: The pointer came from a box, and both ends are gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// The end of a [`queue`] that another thread feeds.
pub struct Sender<T: 'static> {
    producer: Producer<'static, T>,
    doorbell: Doorbell,
    _storage: Arc<dyn Send + Sync>,
}

impl<T> Sender<T> {
    /// Queues `item` and rings, or gives it back if the queue is full.
    pub fn send(&mut self, item: T) -> Result<(), T> {
        self.push(item)?;
        self.ring();
        Ok(())
    }

    /// Queues `item` without ringing, so that a batch costs one system call. Follow it with [`ring`](Self::ring).
    pub fn push(&mut self, item: T) -> Result<(), T> {
        self.producer.enqueue(item)
    }

    /// Wakes the receiver's loop.
    pub fn ring(&self) {
        self.doorbell.ring();
    }

    /// Whether the next item would be taken.
    pub fn has_room(&self) -> bool {
        self.producer.ready()
    }
}

/// The end of a [`queue`] that the loop's thread empties on each [`Event::Doorbell`](super::Event::Doorbell).
pub struct Receiver<T: 'static> {
    consumer: Consumer<'static, T>,
    _storage: Arc<dyn Send + Sync>,
}

impl<T> Receiver<T> {
    /// Takes the oldest item.
    pub fn pop(&mut self) -> Option<T> {
        self.consumer.dequeue()
    }

    /// The oldest item.
    pub fn peek(&self) -> Option<&T> {
        self.consumer.peek()
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Sender").field("queued", &self.producer.len()).finish()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Receiver").field("queued", &self.consumer.len()).finish()
    }
}
