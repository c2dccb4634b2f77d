//! Modbus, NMEA and binary frames, from the config to the wire, on a simulated clock.

mod client_config;
mod client_reads;
mod client_writes;
mod cuts;
mod frames;
mod manual;
mod nmea;
mod rig;
mod server;
