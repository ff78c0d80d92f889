//! Finds the end of an object or an array by counting brackets, 64 bytes at a time.

use wide::u8x16;

#[derive(Debug, Clone, Copy, Default)]
pub struct Nesting {
    depth: u64,
    is_in_string: bool,
    /// Whether the last byte was a backslash that escapes the next.
    is_escaping: bool,
}

pub enum Scan {
    /// After this many bytes.
    Closed(usize),
    Open,
    /// A line ends inside a string. From there on, what is quoted and what is not may be swapped.
    BrokenString,
}

impl Nesting {
    /// The first call starts on the opening bracket. `line` counts the line breaks that are passed.
    pub fn scan(&mut self, bytes: &[u8], line: &mut u64) -> Scan {
        let (blocks, rest) = bytes.as_chunks::<64>();
        for (index, block) in blocks.iter().enumerate() {
            match self.scan_block(block, 64, line) {
                Scan::Open => {}
                Scan::Closed(length) => return Scan::Closed(index * 64 + length),
                Scan::BrokenString => return Scan::BrokenString,
            }
        }
        if rest.is_empty() {
            return Scan::Open;
        }
        let mut block = [b' '; 64];
        block[..rest.len()].copy_from_slice(rest);
        match self.scan_block(&block, rest.len(), line) {
            Scan::Closed(length) => Scan::Closed(bytes.len() - rest.len() + length),
            other => other,
        }
    }

    #[inline(always)]
    fn scan_block(&mut self, block: &[u8; 64], length: usize, line: &mut u64) -> Scan {
        let [a, b, c, d]: [u8x16; 4] = wide::bytemuck::cast(*block);
        // With `ignored` set, a square bracket is a curly one.
        let find = |byte: u8, ignored: u8| {
            let bits = |part: u8x16| {
                u64::from((part | u8x16::splat(ignored)).simd_eq(u8x16::splat(byte)).to_bitmask())
            };
            bits(a) | bits(b) << 16 | bits(c) << 32 | bits(d) << 48
        };
        let mut escaped = u64::from(self.is_escaping);
        let (mut backslashes, mut escaping) = (find(b'\\', 0) & !escaped, 0);
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaping |= first;
            backslashes &= !(first | first << 1);
        }
        escaped |= escaping << 1;
        self.is_escaping = escaping >> (length - 1) == 1;

        // Each bit becomes the parity of the quotes up to it.
        let mut quoted = (find(b'"', 0) & !escaped) ^ u64::from(self.is_in_string);
        for shift in [1, 2, 4, 8, 16, 32] {
            quoted ^= quoted << shift;
        }
        self.is_in_string = quoted >> 63 == 1;

        let (opening, breaks) = (find(b'{', 0x20), find(b'\n', 0));
        let mut events = ((opening | find(b'}', 0x20)) & !quoted) | (breaks & quoted);
        while events != 0 {
            let event = events & events.wrapping_neg();
            events ^= event;
            if event & opening != 0 {
                self.depth += 1;
            } else if event & breaks == 0 && self.depth > 1 {
                self.depth -= 1;
            } else {
                *line += u64::from((breaks & (event - 1)).count_ones());
                let length = event.trailing_zeros() as usize + 1;
                return if event & breaks == 0 { Scan::Closed(length) } else { Scan::BrokenString };
            }
        }
        *line += u64::from(breaks.count_ones());
        Scan::Open
    }
}
