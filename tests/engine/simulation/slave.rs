//! The far end of a Modbus RTU line: reads of one input register, and writes of one holding register.

fn crc(bytes: &[u8]) -> [u8; 2] {
    let shift = |crc: u16, _| if crc & 1 == 1 { crc >> 1 ^ 0xA001 } else { crc >> 1 };
    bytes.iter().fold(0xFFFF, |crc, byte| (0..8).fold(crc ^ u16::from(*byte), shift)).to_le_bytes()
}

pub struct Request {
    pub device: usize,
    /// The register and the value, if it is a write.
    pub write: Option<(u16, i16)>,
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Self {
        let [unit, function @ (4 | 6), a, b, c, d, ..] = *bytes else { panic!("not a request of ours: {bytes:02X?}") };
        assert_eq!(bytes[6..], crc(&bytes[..6]), "{bytes:02X?}");
        let write = (function == 6).then(|| (u16::from_be_bytes([a, b]), i16::from_be_bytes([c, d])));
        Self { device: usize::from(unit) - 1, write }
    }

    pub fn reply(&self, reading: u16) -> Vec<u8> {
        let unit = self.device as u8 + 1;
        let mut reply = match self.write {
            Some((register, value)) => [&[unit, 6][..], &register.to_be_bytes(), &value.to_be_bytes()].concat(),
            None => [&[unit, 4, 2][..], &reading.to_be_bytes()].concat(),
        };
        reply.extend(crc(&reply));
        reply
    }
}
