//! A queue in which the connection that has used the least time goes first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use crate::ids::ClientId;

/// The most time that a connection can save up by being idle.
const CREDIT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct FairQueue {
    /// By time used, and then in order of arrival.
    heap: BinaryHeap<Reverse<(Duration, u64, ClientId)>>,
    arrivals: u64,
    /// The most time that any connection had used when its turn came.
    front: Duration,
}

impl FairQueue {
    /// Queues a connection. Its `time_used` is moved up if it has been idle.
    pub fn push(&mut self, id: ClientId, time_used: &mut Duration) {
        *time_used = (*time_used).max(self.front.saturating_sub(CREDIT));
        self.arrivals += 1;
        self.heap.push(Reverse((*time_used, self.arrivals, id)));
    }

    pub fn pop(&mut self) -> Option<ClientId> {
        let Reverse((time_used, _, id)) = self.heap.pop()?;
        self.front = self.front.max(time_used);
        Some(id)
    }

    pub fn is_empty(&self) -> bool {
        self.heap.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_light_client_goes_ahead_of_a_hundred_floods_but_cannot_save_up_to_starve_them() {
        let mut queue = FairQueue::default();
        let mut used = [Duration::ZERO; 101];
        let light = ClientId(100);
        (0..100).for_each(|at| queue.push(ClientId::at(at), &mut used[at]));
        let serve = |queue: &mut FairQueue, used: &mut [Duration]| {
            let id = queue.pop().unwrap();
            used[id.index()] += Duration::from_micros(100);
            queue.push(id, &mut used[id.index()]);
            id
        };
        for _ in 0..10_050 {
            serve(&mut queue, &mut used);
        }
        queue.push(light, &mut used[100]);
        let in_a_row = (0..1000).take_while(|_| serve(&mut queue, &mut used) == light).count();
        assert_eq!(in_a_row, 10);
    }
}
