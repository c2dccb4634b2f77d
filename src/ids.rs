//! Indices into a plan's tables. Names end at the config: everything after it holds one of these.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The id of the entry at `index`. The config's limits keep every table far below 2^32 entries.
            pub const fn at(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position in its table.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A bus.
    BusId;
    /// A device on a bus.
    DeviceId;
    /// A received message: a CAN or serial frame, an NMEA sentence, or a block of Modbus registers.
    RxId;
    /// A sent message: a CAN or serial frame, or a written Modbus register.
    TxId;
    /// A signal.
    SignalId;
    /// An interlock.
    InterlockId;
    /// A sequence.
    SequenceId;
    /// A program's connection. No two open connections share one.
    ClientId;
}
