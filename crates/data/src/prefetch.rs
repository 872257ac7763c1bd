//! Preparing batches ahead of their use.

use std::sync::mpsc::sync_channel;
use std::{iter, panic, thread};

/// Runs `items` on a background thread while `consume` takes them, in order, on this one.
///
/// At most `depth` finished items wait, and one more is being made. Both sides may borrow from
/// the caller. If `consume` returns early, the thread ends after the item in hand. A panic in
/// `items` continues on this thread, so it is never mistaken for the end of the data.
pub fn prefetch<T: Send, R>(
    depth: usize,
    items: impl IntoIterator<Item = T> + Send,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    thread::scope(|scope| {
        // The receiver must drop before the scope joins, to wake a producer that waits to send.
        let (sender, receiver) = sync_channel(depth);
        let mut producer = Some(scope.spawn(move || {
            for item in items {
                if sender.send(item).is_err() {
                    break;
                }
            }
        }));
        consume(&mut iter::from_fn(|| {
            let item = receiver.recv().ok();
            if item.is_none()
                && let Err(payload) = producer.take()?.join()
            {
                panic::resume_unwind(payload);
            }
            item
        }))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn borrowed_items_arrive_in_order() {
        let numbers: Vec<usize> = (0..100).collect();
        for depth in [0, 1, 200] {
            assert!(prefetch(depth, &numbers, |items| items.eq(&numbers)));
        }
    }

    #[test]
    fn an_endless_producer_stays_near_and_stops() {
        let made = AtomicUsize::new(0);
        let items = iter::repeat_with(|| made.fetch_add(1, SeqCst));
        assert_eq!(prefetch(2, items, |items| items.nth(4)), Some(4));
        assert!(made.load(SeqCst) <= 5 + 2 + 1);
    }

    #[test]
    fn a_panic_does_not_look_like_the_end() {
        let finished = AtomicBool::new(false);
        let items = (0..5).inspect(|&item| assert!(item < 3));
        let outcome = panic::catch_unwind(|| {
            prefetch(2, items, |items| finished.store(items.count() > 0, SeqCst));
        });
        assert!(outcome.is_err() && !finished.load(SeqCst));
    }
}
