//! `{file:VARIABLE}` in a setting stands for the path of the pinned file or folder that has this variable.

const START: &str = "{file:";

pub(crate) fn to(variable: &str) -> String {
    format!("{START}{variable}}}")
}

pub(super) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(START).skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}
