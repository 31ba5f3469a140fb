//! Arithmetic over named counts, compiled once to postfix.
//!
//! The grammar is numbers, names, `+ - * /`, parentheses, `min(a, b)`, `max(a, b)` and `clamp(x, low, high)`.

pub const MAX_LENGTH: usize = 4096;
pub const MAX_DEPTH: usize = 32;
pub const MAX_OPERANDS: usize = 32;
/// The operand that stands for the time counted.
pub const SECONDS: &str = "seconds";

#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    Operand(usize),
    Seconds,
    Binary(u8),
}

#[derive(Clone, Debug)]
pub struct Formula {
    steps: Vec<Step>,
    /// The events that it names, in the order that `evaluate` takes their values.
    pub operands: Vec<String>,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("the formula is longer than {MAX_LENGTH} bytes; split it into several metrics"));
        }
        let mut parser = Parser { text, rest: text, formula: Self { steps: Vec::new(), operands: Vec::new() } };
        parser.sum(0)?;
        if parser.rest.trim().is_empty() { Ok(parser.formula) } else { Err(parser.expected("an operator")) }
    }

    pub fn is_rate(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Seconds))
    }

    /// `None` where it divides by zero or overflows.
    pub fn evaluate(&self, operands: &[f64], seconds: f64) -> Option<f64> {
        // Each level of nesting leaves at most a sum, a product and an argument pending.
        let (mut stack, mut depth) = ([0.0; 3 * MAX_DEPTH + 4], 0);
        for step in &self.steps {
            let value = match *step {
                Step::Number(number) => number,
                Step::Operand(index) => operands[index],
                Step::Seconds => seconds,
                Step::Binary(operator) => {
                    depth -= 2;
                    let (a, b): (f64, f64) = (stack[depth], stack[depth + 1]);
                    match operator {
                        b'+' => a + b,
                        b'-' => a - b,
                        b'*' => a * b,
                        b'/' => a / b,
                        b'<' => a.min(b),
                        _ => a.max(b),
                    }
                }
            };
            if !value.is_finite() {
                return None;
            }
            stack[depth] = value;
            depth += 1;
        }
        Some(stack[0])
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    formula: Formula,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        let column = self.text[..self.text.len() - self.rest.trim_start().len()].chars().count() + 1;
        format!("expected {what} at character {column} of the formula")
    }

    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        self.rest = self.rest.trim_start();
        let found = self.rest.bytes().next().filter(|byte| any_of.contains(byte))?;
        self.rest = &self.rest[1..];
        Some(found)
    }

    fn require(&mut self, byte: u8) -> Result<(), String> {
        self.take(&[byte]).map(drop).ok_or_else(|| self.expected(&format!("'{}'", char::from(byte))))
    }

    fn word(&mut self) -> &'a str {
        let numeric = self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let mut last = ' ';
        let end = self.rest.find(|c: char| {
            let exponent_sign = numeric && matches!(c, '+' | '-') && matches!(last, 'e' | 'E');
            last = c;
            !(c.is_alphanumeric() || c == '_' || c == '.' || exponent_sign)
        });
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        word
    }

    fn sum(&mut self, depth: usize) -> Result<(), String> {
        self.product(depth)?;
        while let Some(operator) = self.take(b"+-") {
            self.product(depth)?;
            self.formula.steps.push(Step::Binary(operator));
        }
        Ok(())
    }

    fn product(&mut self, depth: usize) -> Result<(), String> {
        self.factor(depth)?;
        while let Some(operator) = self.take(b"*/") {
            self.factor(depth)?;
            self.formula.steps.push(Step::Binary(operator));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Result<(), String> {
        if depth >= MAX_DEPTH {
            return Err(format!("the formula is nested more than {MAX_DEPTH} deep; simplify it"));
        }
        match self.take(b"(-") {
            Some(b'(') => return self.sum(depth + 1).and_then(|()| self.require(b')')),
            Some(_) => {
                self.formula.steps.push(Step::Number(0.0));
                return self.factor(depth + 1).map(|()| self.formula.steps.push(Step::Binary(b'-')));
            }
            None => {}
        }
        let word = self.word();
        let step = if word.is_empty() {
            return Err(self.expected("a number, a name or '('"));
        } else if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            Step::Number(word.parse().map_err(|_| format!("'{word}' is not a number; write it like 64, 0.5 or 1e9"))?)
        } else if self.take(b"(").is_some() {
            return self.call(word, depth + 1);
        } else if word == SECONDS {
            Step::Seconds
        } else {
            let operands = &mut self.formula.operands;
            let index = operands.iter().position(|name| name == word).unwrap_or(operands.len());
            if index == MAX_OPERANDS {
                return Err(format!("the formula names more than {MAX_OPERANDS} events; split it"));
            }
            operands.extend((index == operands.len()).then(|| word.to_owned()));
            Step::Operand(index)
        };
        self.formula.steps.push(step);
        Ok(())
    }

    fn call(&mut self, name: &str, depth: usize) -> Result<(), String> {
        let operators: &[u8] = match name.to_ascii_lowercase().as_str() {
            "min" => b"<",
            "max" => b">",
            "clamp" => b"><",
            _ => return Err(format!("there is no function '{name}'; the functions are min, max and clamp")),
        };
        self.sum(depth)?;
        for &operator in operators {
            self.require(b',')?;
            self.sum(depth)?;
            self.formula.steps.push(Step::Binary(operator));
        }
        self.require(b')')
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
        assert!(Formula::parse(&nest(MAX_DEPTH)).unwrap_err().contains("nested"));
    }
}
