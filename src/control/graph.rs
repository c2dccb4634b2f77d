//! Which signal reads which: the order to compute them in, and what lies upstream of each.

use crate::ids::SignalId;

/// One use of a signal in an expression.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub signal: SignalId,
    /// Whether it is read as of the last cycle.
    pub delayed: bool,
}

/// By signal, what its rule reads.
pub struct Graph(pub Vec<Vec<Read>>);

impl Graph {
    /// Every signal after those that it reads in the same cycle, or else a loop of them.
    pub fn order(&self) -> Result<Vec<SignalId>, Vec<SignalId>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            Open,
            Done,
        }
        let mut marks = vec![Mark::New; self.0.len()];
        let mut order = Vec::with_capacity(self.0.len());
        let mut path = Vec::new();
        for root in 0..self.0.len() {
            if marks[root] == Mark::New {
                marks[root] = Mark::Open;
                path.push((SignalId::at(root), self.0[root].iter()));
            }
            while let Some((signal, reads)) = path.last_mut() {
                match reads.find(|read| !read.delayed && marks[read.signal.index()] != Mark::Done) {
                    None => {
                        marks[signal.index()] = Mark::Done;
                        order.push(*signal);
                        path.pop();
                    }
                    Some(read) if marks[read.signal.index()] == Mark::Open => {
                        return Err(path.iter().map(|step| step.0).skip_while(|step| *step != read.signal).collect());
                    }
                    Some(read) => {
                        marks[read.signal.index()] = Mark::Open;
                        path.push((read.signal, self.0[read.signal.index()].iter()));
                    }
                }
            }
        }
        Ok(order)
    }

    /// By signal, a number that it shares with exactly those that are both upstream and downstream of it.
    pub fn loops(&self) -> Vec<usize> {
        let mut readers = vec![Vec::new(); self.0.len()];
        for (reader, reads) in self.0.iter().enumerate() {
            reads.iter().for_each(|read| readers[read.signal.index()].push(reader));
        }
        // Kosaraju's algorithm: a depth-first walk one way, then floods the other way from where it finished last.
        let (mut is_seen, mut finished) = (vec![false; self.0.len()], Vec::new());
        let mut stack: Vec<_> = (0..self.0.len()).map(|signal| (signal, false)).collect();
        while let Some((signal, is_done)) = stack.pop() {
            if is_done {
                finished.push(signal);
            } else if !std::mem::replace(&mut is_seen[signal], true) {
                stack.push((signal, true));
                stack.extend(self.0[signal].iter().map(|read| (read.signal.index(), false)));
            }
        }
        let (mut loops, mut flood) = (vec![usize::MAX; self.0.len()], Vec::new());
        for root in finished.into_iter().rev() {
            flood.push(root);
            while let Some(signal) = flood.pop() {
                if loops[signal] == usize::MAX {
                    loops[signal] = root;
                    flood.extend(&readers[signal]);
                }
            }
        }
        loops
    }

    /// `roots` and all that they read, near or far, but not past a signal where `stop` holds. Each comes once.
    pub fn upstream(
        &self,
        roots: impl IntoIterator<Item = SignalId>,
        stop: impl Fn(SignalId) -> bool,
    ) -> Vec<SignalId> {
        let mut seen = std::collections::HashSet::new();
        let mut found: Vec<_> = roots.into_iter().filter(|root| seen.insert(*root)).collect();
        let mut next = 0;
        while let Some(&signal) = found.get(next) {
            if !stop(signal) {
                found.extend(self.0[signal.index()].iter().map(|read| read.signal).filter(|read| seen.insert(*read)));
            }
            next += 1;
        }
        found
    }

    /// By signal, whether it is one of `roots` or upstream of one.
    pub fn reaches(&self, roots: impl IntoIterator<Item = SignalId>) -> Vec<bool> {
        let mut reaches = vec![false; self.0.len()];
        for signal in self.upstream(roots, |_| false) {
            reaches[signal.index()] = true;
        }
        reaches
    }
}
