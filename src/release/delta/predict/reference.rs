//! Four bytes of an executable that name an address, and how they do that.

/// How the address is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// From the end of the four bytes.
    Relative,
    /// The same in a jump, which mostly stays in its function.
    Jump,
    /// Counted backwards from their start.
    Backward,
    Absolute,
    ArmCall,
    ArmJump,
    ArmConditional,
    ArmBitTest,
    /// `adrp`, which has all but the lower twelve bits.
    ArmPage,
    /// Those bits, in units of two to this power.
    ArmOffset(u8),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference {
    /// In the bytes that were scanned.
    pub(crate) at: u32,
    pub(crate) form: Form,
    pub(crate) target: u32,
}

impl Form {
    /// The lowest bit and the width of a branch's count of instructions.
    #[inline]
    fn branch_field(self) -> (u32, u32) {
        match self {
            Self::ArmConditional => (5, 19),
            Self::ArmBitTest => (5, 14),
            _ => (0, 26),
        }
    }

    #[inline]
    pub(crate) fn is_jump(self) -> bool {
        matches!(self, Self::Jump | Self::ArmJump | Self::ArmConditional | Self::ArmBitTest)
    }

    /// As much of the target as `word` tells, which lies at `address`.
    #[inline]
    pub(crate) fn target(self, word: u32, address: u32) -> u32 {
        match self {
            Self::Relative | Self::Jump => address.wrapping_add(4).wrapping_add(word),
            Self::Backward => address.wrapping_sub(word),
            Self::Absolute => word,
            Self::ArmPage => (address & !0xfff).wrapping_add(((word >> 5 & 0x7_ffff) << 2 | word >> 29 & 3) << 12),
            Self::ArmOffset(scale) => (word >> 10 & 0xfff) << scale,
            Self::ArmCall | Self::ArmJump | Self::ArmConditional | Self::ArmBitTest => {
                let (low, width) = self.branch_field();
                address.wrapping_add_signed(((word << (32 - low - width)) as i32) >> (32 - width) << 2)
            }
        }
    }

    /// `word`, which lies at `address`, changed to name `target`.
    #[inline]
    pub(crate) fn aim(self, word: u32, address: u32, target: u32) -> u32 {
        let with_field = |word: u32, (low, width): (u32, u32), value: u32| {
            let mask = ((1 << width) - 1) << low;
            word & !mask | value << low & mask
        };
        match self {
            Self::Relative | Self::Jump => target.wrapping_sub(address).wrapping_sub(4),
            Self::Backward => address.wrapping_sub(target),
            Self::Absolute => target,
            Self::ArmPage => {
                let pages = ((target & !0xfff).wrapping_sub(address & !0xfff) as i32 >> 12) as u32;
                with_field(with_field(word, (29, 2), pages), (5, 19), pages >> 2)
            }
            Self::ArmOffset(scale) => with_field(word, (10, 12), (target & 0xfff) >> scale),
            Self::ArmCall | Self::ArmJump | Self::ArmConditional | Self::ArmBitTest => {
                with_field(word, self.branch_field(), target.wrapping_sub(address) >> 2)
            }
        }
    }

    /// Makes the four bytes at `at` name `target`.
    #[inline]
    pub(crate) fn rewrite(self, bytes: &mut [u8], at: usize, address: u32, target: u32) {
        let word = self.aim(word_at(bytes, at), address, target);
        bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    }
}

/// 0 past the end.
#[inline]
pub(crate) fn word_at(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(|rest| rest.first_chunk()).map_or(0, |word| u32::from_le_bytes(*word))
}
