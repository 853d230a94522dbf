//! `millpond/options.hpp`: a method of `Config` for each option.

use crate::text::{NOTICE, comment, each};
use millpond::engine::Dialect;
use millpond::tables::{OPTIONS, OptionKind, OptionRow};

pub fn options() -> String {
    let setters = each(OPTIONS, "\n\n", setter);
    format!(
        r#"// {NOTICE}
#ifndef MILLPOND_OPTIONS_HPP
#define MILLPOND_OPTIONS_HPP

#include "../millpond.h"
#include "values.hpp"

#include <string>
#include <utility>

namespace millpond::detail {{

/// The base of `Config`, which gives it a method for each option.
template <class Config>
class Options {{
public:
{setters}

private:
    Config &self() {{ return static_cast<Config &>(*this); }}
}};

}} // namespace millpond::detail

#endif // MILLPOND_OPTIONS_HPP
"#
    )
}

fn setter(option: &OptionRow) -> String {
    let doc = comment("    ///", option.doc, Dialect::Rust);
    let (name, c_name) = (option.name, option.name_in(Dialect::C));
    let (parameter, arguments) = match option.kind {
        OptionKind::Text => ("std::string text", &*format!("\"{name}\", std::move(text)")),
        OptionKind::Order => ("IdleOrder order", "millpond_idle_order(order)"),
        OptionKind::Size | OptionKind::Limit => ("Count count", "count.value"),
        OptionKind::Time => ("Duration duration", "duration.ms"),
    };
    format!(
        "{doc}
    Config &{name}({parameter}) {{
        return self().set_option(millpond_config_set_{c_name}, {arguments});
    }}"
    )
}
