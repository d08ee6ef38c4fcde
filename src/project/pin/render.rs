//! A pin as text. When it replaces one, the comments and the layout that people gave that one stay.

use super::Pin;
use toml_edit::{DocumentMut, Item, Table};

const HEADING: &str =
    "# What to build. After editing it or a patch, `gateway-install pin --sdk-rev <revision>` renews the digests.\n";

const COMMENTS: [(&str, &str); 6] = [
    ("source", "Mirrors of one tree, tried in order. The digest of the unpacked tree decides."),
    ("patch", "Applied in this order, with no fuzz."),
    ("lock", "SHA-256 of Cargo.lock around its repair. A raise moves only workspace members."),
    ("patched", "The tree that is built."),
    (
        "build",
        "Also: profile, features, no_default_features, target, toolchain, rustflags, linker, sccache, after, env, file.\n# The first executable is the main one.",
    ),
    ("launch", "How hosts and probes start it. Also: args, env."),
];

impl Pin {
    pub(crate) fn render(&self, earlier: Option<(&Pin, &str)>) -> String {
        let fresh = self.document();
        let edited = earlier.and_then(|(earlier, text)| {
            let mut document: DocumentMut = text.parse().ok()?;
            carry_changes(&mut document, &earlier.document(), &fresh);
            let text = document.to_string();
            // TOML has layouts that an edit in place can't serve.
            Pin::parse(text.as_bytes()).is_ok_and(|parsed| parsed == *self).then_some(text)
        });
        edited.unwrap_or_else(|| format!("{HEADING}{fresh}"))
    }

    fn document(&self) -> DocumentMut {
        let mut document: DocumentMut =
            toml::to_string(self).expect("a pin is plain data").parse().expect("it was just written");
        for (key, comment) in COMMENTS {
            let table = match document.get_mut(key) {
                Some(Item::ArrayOfTables(tables)) => tables.get_mut(0),
                item => item.and_then(Item::as_table_mut),
            };
            if let Some(table) = table {
                table.set_implicit(false);
                table.decor_mut().set_prefix(format!("\n# {comment}\n"));
            }
        }
        document
    }
}

/// Makes in `target` the changes that lead from `old` to `new`.
fn carry_changes(target: &mut Table, old: &Table, new: &Table) {
    target.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
    for (key, wanted) in new {
        match (target.get_mut(key), old.get(key), wanted) {
            (Some(Item::Table(target)), Some(Item::Table(old)), Item::Table(new)) => carry_changes(target, old, new),
            (Some(Item::ArrayOfTables(targets)), Some(Item::ArrayOfTables(olds)), Item::ArrayOfTables(news)) => {
                // An entry is known by its first value, or else by its place if the count is the same.
                let first = |table: &Table| table.iter().next().map(|(_, value)| value.to_string());
                let position = targets.get(0).and_then(Table::position);
                let edit = |(index, new): (usize, &Table)| {
                    let known = olds
                        .iter()
                        .position(|old| first(old) == first(new))
                        .or((olds.len() == news.len()).then_some(index));
                    let mut table = known.and_then(|at| targets.get(at)).unwrap_or(new).clone();
                    carry_changes(&mut table, known.and_then(|at| olds.get(at)).unwrap_or(new), new);
                    table.set_position(position);
                    table
                };
                *targets = news.iter().enumerate().map(edit).collect();
            }
            (_, Some(old), _) if old.to_string() == wanted.to_string() => {}
            (Some(Item::Value(value)), _, Item::Value(wanted)) => {
                let decor = value.decor().clone();
                *value = wanted.clone();
                *value.decor_mut() = decor;
            }
            // A new table comes from another document, whose positions mean nothing here.
            (_, _, Item::Table(new)) => target[key] = Item::Table(without_positions(new)),
            _ => target[key] = wanted.clone(),
        }
    }
}

fn without_positions(table: &Table) -> Table {
    let mut table = table.clone();
    table.set_position(None);
    for inner in table.iter_mut().filter_map(|(_, item)| item.as_table_mut()) {
        *inner = without_positions(inner);
    }
    table
}
