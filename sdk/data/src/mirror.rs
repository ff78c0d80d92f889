//! The host and the SDK generate their own bindings, which name the contract's plain types alike.

/// Implements `From` both ways between this crate's plain types and those in a bindings module.
#[doc(hidden)]
#[macro_export]
macro_rules! mirror_plain_types {
    ($wit:ident) => {
        $crate::mirror_plain_types!(@cases $wit TimeUnit: Second Milli Micro Nano);
        $crate::mirror_plain_types!(@cases $wit Kind: Raw Text Json Avro Protobuf Flatbuffer Rows);
        $crate::mirror_plain_types!(@types $wit
            Null Boolean Int8 Int16 Int32 Int64 Uint8 Uint16 Uint32 Uint64 Float32 Float64
            Text Json Bytes Uuid Date List Map Struct Dictionary;
            FixedBytes Time Timestamp LocalTimestamp);

        impl From<$wit::Error> for $crate::Error {
            fn from(error: $wit::Error) -> Self {
                match error {
                    $wit::Error::Retry(message) => Self::Retry(message),
                    $wit::Error::BadRecord(message) => Self::BadRecord(message),
                    $wit::Error::Fatal(message) => Self::Fatal(message),
                    $wit::Error::BadOption($wit::OptionError { path, message }) => Self::BadOption { path, message },
                }
            }
        }

        impl From<$crate::Error> for $wit::Error {
            fn from(error: $crate::Error) -> Self {
                match error {
                    $crate::Error::Retry(message) => Self::Retry(message),
                    $crate::Error::BadRecord(message) => Self::BadRecord(message),
                    $crate::Error::Fatal(message) => Self::Fatal(message),
                    $crate::Error::BadOption { path, message } => Self::BadOption($wit::OptionError { path, message }),
                }
            }
        }

        impl From<&$crate::Schema> for $wit::RowSchema {
            fn from(schema: &$crate::Schema) -> Self {
                let flat = |(parent, field): (Option<u32>, &$crate::Field)| $wit::Field {
                    name: field.name.clone(),
                    data_type: field.data_type.into(),
                    nullable: field.nullable,
                    parent,
                    id: field.id,
                    metadata: field.metadata.clone(),
                };
                Self { fields: schema.flatten().into_iter().map(flat).collect(), metadata: schema.metadata.clone() }
            }
        }

        impl TryFrom<$wit::RowSchema> for $crate::Schema {
            type Error = $crate::Malformed;

            fn try_from(schema: $wit::RowSchema) -> ::core::result::Result<Self, $crate::Malformed> {
                let childless = |$wit::Field { name, data_type, nullable, parent, id, metadata }| {
                    let data_type = data_type.into();
                    (parent, $crate::Field { name, data_type, nullable, id, metadata, children: Vec::new() })
                };
                Self::from_flat(schema.fields.into_iter().map(childless).collect(), schema.metadata)
            }
        }
    };
    (@cases $wit:ident $name:ident: $($case:ident)*) => {
        impl From<$wit::$name> for $crate::$name {
            fn from(value: $wit::$name) -> Self {
                match value { $($wit::$name::$case => Self::$case),* }
            }
        }

        impl From<$crate::$name> for $wit::$name {
            fn from(value: $crate::$name) -> Self {
                match value { $($crate::$name::$case => Self::$case),* }
            }
        }
    };
    (@types $wit:ident $($bare:ident)*; $($with_argument:ident)*) => {
        impl From<$wit::DataType> for $crate::DataType {
            fn from(value: $wit::DataType) -> Self {
                match value {
                    $($wit::DataType::$bare => Self::$bare,)*
                    $($wit::DataType::$with_argument(argument) => Self::$with_argument(argument.into()),)*
                    $wit::DataType::Decimal($wit::DecimalType { precision, scale }) => Self::Decimal { precision, scale },
                }
            }
        }

        impl From<$crate::DataType> for $wit::DataType {
            fn from(value: $crate::DataType) -> Self {
                match value {
                    $($crate::DataType::$bare => Self::$bare,)*
                    $($crate::DataType::$with_argument(argument) => Self::$with_argument(argument.into()),)*
                    $crate::DataType::Decimal { precision, scale } => Self::Decimal($wit::DecimalType { precision, scale }),
                }
            }
        }
    };
}
