//! Translates the crate's declarations into C that compiles only if kprof.h matches them.
//!
//! src/sys.rs and src/hooks.rs are lists in macros, which the crate expands to Rust and this file
//! to C. They use C's type names, so only the syntax of a type needs translating.

/// Translates `*const char` to `char const *`, in a form that can precede a declarator.
fn to_c_type(rust: &str) -> String {
    let rust = rust.trim();
    let words = rust.strip_prefix('*').map(str::trim_start);

    if let Some(target) = words.and_then(|words| words.strip_prefix("const")) {
        format!("{} const *", to_c_type(target))
    } else if let Some(target) = words.and_then(|words| words.strip_prefix("mut")) {
        format!("{} *", to_c_type(target))
    } else if let Some((element, count)) = rust.trim_matches(['[', ']'].as_slice()).split_once(';')
    {
        format!("__typeof__({}[{count}])", to_c_type(element))
    } else if rust.is_empty() {
        "void".to_owned()
    } else {
        rust.to_owned()
    }
}

/// Returns the C type that has the layout of the Rust integer type `rust`.
fn to_c_integer(rust: &str) -> String {
    let (sign, bits) = rust.split_at(1);
    let prefix = if sign == "u" { "uint" } else { "int" };
    format!("{prefix}{}_t", if bits == "size" { "ptr" } else { bits })
}

#[derive(Default)]
struct Checks(String);

impl Checks {
    fn append_line(&mut self, text: &str) {
        self.0 += text;
        self.0 += "\n";
    }

    fn append_assertion(&mut self, condition: &str, subject: &str) {
        self.append_line(&format!(
            "_Static_assert({condition}, \"{subject} differs\");"
        ));
    }

    fn check_layout(&mut self, rust_type: &str, c_type: &str) {
        for operator in ["sizeof", "_Alignof"] {
            self.append_assertion(
                &format!("{operator}({rust_type}) == {operator}({c_type})"),
                c_type,
            );
        }
    }

    fn check_integer(&mut self, name: &str, c: &str, rust: &str) {
        if name != c {
            self.append_line(&format!("typedef {c} {name};"));
        }
        self.check_layout(&to_c_integer(rust), name);
    }

    /// `#[repr(C)]` lays a structure out as C lays out the same fields.
    fn check_structure(&mut self, name: &str, fields: &[(&str, &str)]) {
        self.append_line(&format!("struct rust_{name} {{"));
        for (field, rust) in fields {
            self.append_line(&format!("{} {field};", to_c_type(rust)));
        }
        self.append_line("};");
        self.check_layout(&format!("struct rust_{name}"), name);
        for (field, rust) in fields {
            let condition = format!(
                "offsetof(struct rust_{name}, {field}) == offsetof({name}, {field}) && \
                 __builtin_types_compatible_p({}, __typeof__((({name} *)0)->{field}))",
                to_c_type(rust)
            );
            self.append_assertion(&condition, &format!("{name}.{field}"));
        }
    }

    fn check_signature(&mut self, pointer: &str, parameters: &[&str], result: &str) {
        let parameters: Vec<_> = parameters.iter().map(|rust| to_c_type(rust)).collect();
        let parameters = to_c_type(&parameters.join(", "));
        let condition = format!(
            "__builtin_types_compatible_p(__typeof__({pointer}), {} (*)({parameters}))",
            to_c_type(result)
        );
        self.append_assertion(&condition, pointer.trim_start_matches('&'));
    }
}

pub fn generate_source() -> String {
    let mut checks = Checks::default();

    macro_rules! declarations {
        (
            integers { $($integer:ident = $c_integer:literal as $rust_integer:ident;)* }
            opaque { $($opaque:ident;)* }
            callbacks {
                $($callback:ident = $c_callback:literal as fn($($argument:ty),*);)*
            }
            constants { $($constant:ident: $constant_type:ty = $value:expr;)* }
            structures { $($structure:ident { $($field:ident: $field_type:ty,)* })* }
            variables { $($variable:ident: $variable_type:ty;)* }
            functions {
                $(fn $function:ident($($name:ident: $parameter:ty),*) $(-> $result:ty)?;)*
            }
        ) => {{
            checks.append_line("#include \"kprof.h\"");
            $(checks.check_integer(stringify!($integer), $c_integer, stringify!($rust_integer));)*
            for name in [$(stringify!($opaque),)* $(stringify!($structure),)*] {
                checks.append_line(&format!("typedef struct {name} {name};"));
            }
            $(
                let name = stringify!($callback);
                checks.append_line(&format!("typedef __typeof__({}) {name};", $c_callback));
                checks.check_signature(&format!("({name})0"), &[$(stringify!($argument)),*], "");
            )*
            $(checks.append_assertion(stringify!($constant == $value), stringify!($constant));)*
            $(checks.check_structure(
                stringify!($structure),
                &[$((stringify!($field), stringify!($field_type))),*],
            );)*
            $(checks.append_assertion(
                stringify!(__builtin_types_compatible_p(__typeof__($variable), $variable_type)),
                stringify!($variable),
            );)*
            $(check_function!($function($($parameter),*) $($result)?);)*
        }};
    }
    macro_rules! check_function {
        ($name:ident($($parameter:ty),*) $($result:ty)?) => {
            checks.check_signature(
                concat!("&", stringify!($name)),
                &[$(stringify!($parameter)),*],
                stringify!($($result)?),
            )
        };
    }
    macro_rules! hooks {
        ($(
            $(#[$condition:meta])*
            fn $hook:ident($($name:ident: $parameter:ty),*) $(-> $result:ty)? { $($body:tt)* }
        )*) => {{
            $(check_function!($hook($($parameter),*) $($result)?);)*
        }};
    }

    include!("../src/sys.rs");
    include!("../src/hooks.rs");
    checks.0
}
