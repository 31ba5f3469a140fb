//! The formats that `--format` chooses among.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Prometheus,
    Markdown,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Prometheus => "prometheus",
            Self::Markdown => "markdown",
        }
    }
}
