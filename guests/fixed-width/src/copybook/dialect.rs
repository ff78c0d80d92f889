//! What compilers do differently with the same copybook. Where nothing settles a point, a field that depends on
//! it is refused: the wrong choice would give wrong numbers, not errors.

use crate::options::{BinarySizes, ByteOrder, Compiler, DecimalPoint, Floats, Options, Signs};

#[derive(Debug, Clone)]
pub struct Dialect {
    pub compiler: Option<Compiler>,
    pub byte_order: ByteOrder,
    pub decimal_point: Option<DecimalPoint>,
    pub signs: Signs,
    binary_sizes: Option<BinarySizes>,
    native_byte_order: Option<ByteOrder>,
    floats: Option<Floats>,
    odo_slide: Option<bool>,
}

impl Dialect {
    pub fn new(options: &Options, is_ebcdic: bool) -> Self {
        let compiler = options.compiler.or(is_ebcdic.then_some(Compiler::Ibm));
        let is_ibm = compiler.map(|compiler| compiler == Compiler::Ibm);
        let sizes = compiler.map(|compiler| match compiler {
            Compiler::Ibm => BinarySizes::FromTwo,
            Compiler::Gnucobol => BinarySizes::FromOne,
            Compiler::MicroFocus => BinarySizes::Least,
        });
        Self {
            compiler,
            byte_order: options.byte_order.unwrap_or(ByteOrder::Big),
            decimal_point: options.decimal_point,
            signs: options.signs.unwrap_or(if is_ibm == Some(false) {
                Signs::Ascii
            } else {
                Signs::Overpunch
            }),
            binary_sizes: options.binary_sizes.or(sizes),
            native_byte_order: (options.native_byte_order)
                .or(is_ibm.map(|is_ibm| if is_ibm { ByteOrder::Big } else { ByteOrder::Little })),
            floats: options.floats.or(is_ibm.map(|is_ibm| if is_ibm { Floats::Hex } else { Floats::Ieee })),
            odo_slide: options.odo_slide.or(is_ibm),
        }
    }

    /// Without a word on it, the size is the one that IBM's compilers and GnuCOBOL agree on.
    pub fn binary_size(&self, digits: u32, is_signed: bool) -> Result<usize, String> {
        match (self.binary_sizes, digits) {
            (Some(BinarySizes::Least), _) => Ok(least_size(digits, is_signed)),
            (None, ..=2) => Err(unsettled("the size of a binary field of one or two digits", "binary_sizes")),
            (Some(BinarySizes::FromOne), ..=2) => Ok(1),
            (_, ..=4) => Ok(2),
            (_, ..=9) => Ok(4),
            _ => Ok(8),
        }
    }

    pub fn native_byte_order(&self) -> Result<ByteOrder, String> {
        self.native_byte_order.ok_or_else(|| unsettled("this field's byte order", "native_byte_order"))
    }

    pub fn floats(&self) -> Result<Floats, String> {
        self.floats.ok_or_else(|| unsettled("the form of COMP-1 and COMP-2", "floats"))
    }

    pub fn odo_slide(&self) -> Result<bool, String> {
        self.odo_slide.ok_or_else(|| unsettled("where the fields after this table start", "odo_slide"))
    }
}

/// The fewest bytes that hold this many digits, which are at most 19.
pub fn least_size(digits: u32, is_signed: bool) -> usize {
    (10_u128.pow(digits).ilog2() + 1 + u32::from(is_signed)).div_ceil(8) as usize
}

fn unsettled(point: &str, option: &str) -> String {
    format!("compilers differ on {point}; set `compiler` to ibm, gnucobol or micro_focus, or set `{option}`")
}
