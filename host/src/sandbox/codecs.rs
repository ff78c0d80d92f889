//! Links the `compress` interface by hand. The generated bindings would first copy each input out of the guest.

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmList};

use super::CONTRACT_VERSION;
use super::bindings::compress::Codec as Named;
use super::state::{Reply, State};
use crate::capability::compress::{Codec, compress, decompress};

type Bytes = WasmList<u8>;

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut interface = linker.instance(&format!("cofferdam:connector/compress@{CONTRACT_VERSION}"))?;
    interface.func_wrap_async(
        "compress",
        |store: StoreContextMut<'_, State>, (codec, data): (Named, Bytes)| {
            Box::new(async move {
                let input = data.as_le_slice(&store);
                let packed: Reply<_> = compress(codec.into(), input).await.map_err(Into::into);
                Ok((packed,))
            })
        },
    )?;
    interface.func_wrap_async(
        "decompress",
        |store: StoreContextMut<'_, State>, (codec, data): (Named, Bytes)| {
            Box::new(async move {
                let (input, limit) = (data.as_le_slice(&store), store.data().grants.limits.memory / 2);
                let plain: Reply<_> = decompress(codec.into(), input, limit).await.map_err(Into::into);
                Ok((plain,))
            })
        },
    )?;
    interface.func_wrap("crc32", |store: StoreContextMut<'_, State>, (data,): (Bytes,)| {
        Ok((crc32fast::hash(data.as_le_slice(&store)),))
    })
}

impl From<Named> for Codec {
    fn from(codec: Named) -> Self {
        match codec {
            Named::Snappy => Self::Snappy,
            Named::Deflate => Self::Deflate,
            Named::Gzip => Self::Gzip,
            Named::Zstd => Self::Zstd,
            Named::Bzip2 => Self::Bzip2,
            Named::Xz => Self::Xz,
            Named::Lz4 => Self::Lz4,
        }
    }
}
