//! Arithmetic over named counts, compiled once to postfix.
//!
//! The grammar is numbers, names, `+ - * /`, parentheses, `min(a, b)`, `max(a, b)` and `clamp(x,
//! low, high)`.

pub const MAX_LENGTH: usize = 4096;
pub const MAX_DEPTH: usize = 32;
pub const MAX_OPERANDS: usize = 32;
/// The operand that stands for the time counted.
pub const SECONDS: &str = "seconds";

/// Each level of nesting leaves at most a sum, a product and an argument pending.
const STACK_SIZE: usize = 3 * MAX_DEPTH + 4;

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Operator {
    fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}

/// Each step pushes one value. `Apply` first takes off the two that it works on.
#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    /// An index into the formula's operands.
    Operand(usize),
    Seconds,
    Apply(Operator),
}

#[derive(Clone, Debug, Default)]
pub struct Formula {
    steps: Vec<Step>,
    /// The events that it names, in the order that `evaluate` takes their values.
    pub operands: Vec<String>,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!(
                "the formula is longer than {MAX_LENGTH} bytes; split it into several metrics"
            ));
        }
        let mut parser = Parser {
            text,
            rest: text,
            formula: Self::default(),
        };
        parser.sum(0)?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.expected("an operator"));
        }
        Ok(parser.formula)
    }

    pub fn is_rate(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Seconds))
    }

    /// `None` where it divides by zero or overflows.
    pub fn evaluate(&self, operands: &[f64], seconds: f64) -> Option<f64> {
        let mut stack = [0.0; STACK_SIZE];
        let mut height = 0;
        for step in &self.steps {
            let value = match *step {
                Step::Number(number) => number,
                Step::Operand(index) => operands[index],
                Step::Seconds => seconds,
                Step::Apply(operator) => {
                    height -= 2;
                    operator.apply(stack[height], stack[height + 1])
                }
            };
            if !value.is_finite() {
                return None;
            }
            stack[height] = value;
            height += 1;
        }
        Some(stack[0])
    }
}

/// A recursive-descent parser. `depth` is how many brackets, calls and signs are open.
struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    formula: Formula,
}

fn starts_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        let parsed = &self.text[..self.text.len() - self.rest.trim_start().len()];
        format!(
            "expected {what} at character {} of the formula",
            parsed.chars().count() + 1
        )
    }

    fn emit(&mut self, step: Step) {
        self.formula.steps.push(step);
    }

    /// Moves past `sign` if it comes next.
    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(sign) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn take_operator(&mut self, choices: [(char, Operator); 2]) -> Option<Operator> {
        let (_, operator) = choices.into_iter().find(|&(sign, _)| self.take(sign))?;
        Some(operator)
    }

    fn require(&mut self, sign: char) -> Result<(), String> {
        if self.take(sign) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{sign}'")))
        }
    }

    /// A name or a number. It is empty if neither comes next.
    fn take_word(&mut self) -> &'a str {
        let is_number = starts_number(self.rest);
        let mut length = 0;
        for c in self.rest.chars() {
            let is_exponent_sign =
                is_number && matches!(c, '+' | '-') && self.rest[..length].ends_with(['e', 'E']);
            if !(c.is_alphanumeric() || c == '_' || c == '.' || is_exponent_sign) {
                break;
            }
            length += c.len_utf8();
        }
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        word
    }

    fn sum(&mut self, depth: usize) -> Result<(), String> {
        self.product(depth)?;
        while let Some(operator) =
            self.take_operator([('+', Operator::Add), ('-', Operator::Subtract)])
        {
            self.product(depth)?;
            self.emit(Step::Apply(operator));
        }
        Ok(())
    }

    fn product(&mut self, depth: usize) -> Result<(), String> {
        self.factor(depth)?;
        while let Some(operator) =
            self.take_operator([('*', Operator::Multiply), ('/', Operator::Divide)])
        {
            self.factor(depth)?;
            self.emit(Step::Apply(operator));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Result<(), String> {
        if depth >= MAX_DEPTH {
            return Err(format!(
                "the formula is nested more than {MAX_DEPTH} deep; simplify it"
            ));
        }
        if self.take('(') {
            self.sum(depth + 1)?;
            return self.require(')');
        }
        if self.take('-') {
            self.emit(Step::Number(0.0));
            self.factor(depth + 1)?;
            self.emit(Step::Apply(Operator::Subtract));
            return Ok(());
        }
        let word = self.take_word();
        if word.is_empty() {
            return Err(self.expected("a number, a name or '('"));
        }
        if starts_number(word) {
            let number = word
                .parse()
                .map_err(|_| format!("'{word}' is not a number; write it like 64, 0.5 or 1e9"))?;
            self.emit(Step::Number(number));
        } else if self.take('(') {
            self.call(word, depth + 1)?;
        } else if word == SECONDS {
            self.emit(Step::Seconds);
        } else {
            let index = self.operand_index(word)?;
            self.emit(Step::Operand(index));
        }
        Ok(())
    }

    fn operand_index(&mut self, name: &str) -> Result<usize, String> {
        let operands = &mut self.formula.operands;
        if let Some(index) = operands.iter().position(|known| known == name) {
            return Ok(index);
        }
        if operands.len() == MAX_OPERANDS {
            return Err(format!(
                "the formula names more than {MAX_OPERANDS} events; split it"
            ));
        }
        operands.push(name.to_owned());
        Ok(operands.len() - 1)
    }

    /// The arguments of a function. Each one after the first is joined to the result so far by an
    /// operator.
    fn call(&mut self, name: &str, depth: usize) -> Result<(), String> {
        let operators: &[Operator] = match name.to_ascii_lowercase().as_str() {
            "min" => &[Operator::Min],
            "max" => &[Operator::Max],
            "clamp" => &[Operator::Max, Operator::Min],
            _ => {
                return Err(format!(
                    "there is no function '{name}'; the functions are min, max and clamp"
                ));
            }
        };
        self.sum(depth)?;
        for &operator in operators {
            self.require(',')?;
            self.sum(depth)?;
            self.emit(Step::Apply(operator));
        }
        self.require(')')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<f64> {
        Formula::parse(text).unwrap().evaluate(&[6.0, 0.0], 2.0)
    }

    #[test]
    fn follows_the_rules_of_arithmetic() {
        assert_eq!(value("1 + a * 2 - 8 / 2 / 2"), Some(11.0));
        assert_eq!(value("-a - -1e-1 * 10"), Some(-5.0));
        assert_eq!(value("min(1,max(0,a/seconds)) + clamp(a, 7, 9)"), Some(8.0));
    }

    #[test]
    fn a_clamp_does_not_hide_a_division_by_zero() {
        assert_eq!(value("clamp(a / b, 0, 100)"), None);
    }

    #[test]
    fn errors_say_where() {
        assert_eq!(
            Formula::parse("a * (b + ").unwrap_err(),
            "expected a number, a name or '(' at character 10 of the formula"
        );
        assert!(Formula::parse("* a b").is_err() && Formula::parse("a b").is_err());
    }

    #[test]
    fn the_deepest_formula_fits_the_stack() {
        let nest = |depth| format!("{}1+1*1{}", "1+1*max(1,".repeat(depth), ")".repeat(depth));
        assert_eq!(value(&nest(MAX_DEPTH - 1)), Some(33.0));
        assert!(
            Formula::parse(&nest(MAX_DEPTH))
                .unwrap_err()
                .contains("nested")
        );
    }
}
