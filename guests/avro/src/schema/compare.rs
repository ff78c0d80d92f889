//! How the rows' columns differ from those that a schema decodes to.

use cofferdam_sdk::{DataType, Field};

use super::SchemaError;

/// The first way in which two lists of columns differ in name, order, type or nullability.
pub fn first_difference(ours: &[Field], theirs: &[Field]) -> Option<SchemaError> {
    for (index, (our, their)) in ours.iter().zip(theirs).enumerate() {
        if our.name != their.name {
            let (place, our, their) = (index + 1, &our.name, &their.name);
            return Some(SchemaError::new(format!(
                "field {place} is `{their}` there, and `{our}` in the rows"
            )));
        }
        if let Some(difference) = type_difference(our, their) {
            return Some(difference.within(&our.name));
        }
    }
    match (ours.get(theirs.len()), theirs.get(ours.len())) {
        (Some(extra), _) => Some(SchemaError::new("only the rows have it").within(&extra.name)),
        (_, Some(extra)) => Some(SchemaError::new("the rows do not have it").within(&extra.name)),
        _ => None,
    }
}

/// As [`first_difference`], for two columns whatever their names.
pub fn type_difference(our: &Field, their: &Field) -> Option<SchemaError> {
    if (our.data_type, our.nullable) != (their.data_type, their.nullable) {
        let (our, their) = (our.type_name(), their.type_name());
        return Some(SchemaError::new(format!("it is {their} there, and {our} in the rows")));
    }
    match our.data_type {
        DataType::Struct => first_difference(&our.children, &their.children),
        _ => our.children.iter().zip(&their.children).find_map(|(our, their)| type_difference(our, their)),
    }
}
