//! Summaries of repeated runs, and whether two sets of runs differ.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// The chance of calling a difference where there is none.
const ALPHA: f64 = 0.05;

/// One value over several runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub mean: f64,
    /// Missing for a single run.
    pub stddev: Option<f64>,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub values: Vec<f64>,
}

impl Summary {
    pub fn of(values: &[f64]) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        Some(Self {
            mean: values.mean(),
            stddev: (values.len() > 1).then(|| values.std_dev()),
            median: Data::new(values.to_vec()).median(),
            min: Statistics::min(values),
            max: Statistics::max(values),
            values: values.to_vec(),
        })
    }

    /// How many values lie far from the median, by the median absolute deviation, and by more than
    /// a tenth of it.
    pub fn outliers(&self) -> usize {
        let distances: Vec<f64> = self
            .values
            .iter()
            .map(|value| (value - self.median).abs())
            .collect();
        let limit = (10.0 * Data::new(distances.clone()).median()).max(self.median / 10.0);
        distances
            .iter()
            .filter(|&&distance| distance > limit)
            .count()
    }

    /// The variance of the mean, relative to `unit` squared. It needs two runs.
    fn relative_variance(&self, unit: f64) -> Option<f64> {
        Some((self.stddev? / unit).powi(2) / self.values.len() as f64)
    }

    fn degrees_of_freedom(&self) -> f64 {
        (self.values.len() - 1) as f64
    }
}

/// A ratio of means with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
    /// Set by [`mark_significant`].
    pub significant: bool,
    pub p: f64,
}

impl Change {
    /// Welch's test on the logarithm of the ratio. It needs two runs a side and a base above zero.
    pub fn between(base: &Summary, other: &Summary) -> Option<Self> {
        const NEGLIGIBLE_VARIANCE: f64 = 1e-24;
        let ratio = other.mean / base.mean;
        let base_variance = base.relative_variance(base.mean)?;
        // A mean of zero has no logarithm, and no spread either: only the base's spread is left.
        let other_variance = other.relative_variance(if ratio > 0.0 { other.mean } else { 1.0 })?;
        let variance = base_variance + other_variance;
        if !(base.mean > 0.0 && ratio >= 0.0 && (variance + ratio).is_finite()) {
            return None;
        }
        if variance < NEGLIGIBLE_VARIANCE {
            return Some(Self::exact(ratio));
        }

        // The Welch-Satterthwaite equation.
        let freedom = variance.powi(2)
            / (base_variance.powi(2) / base.degrees_of_freedom()
                + other_variance.powi(2) / other.degrees_of_freedom());
        let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
        let standard_error = variance.sqrt();
        let margin = (student.inverse_cdf(1.0 - ALPHA / 2.0) * standard_error).exp();
        let distance = if ratio > 0.0 { ratio.ln().abs() } else { 1.0 };
        Some(Self {
            ratio,
            low: ratio / margin,
            high: ratio * margin,
            significant: false,
            p: 2.0 * student.sf(distance / standard_error),
        })
    }

    /// Between values that were the same in every run.
    fn exact(ratio: f64) -> Self {
        let is_unchanged = (ratio - 1.0).abs() < 1e-9;
        Self {
            ratio,
            low: ratio,
            high: ratio,
            significant: false,
            p: if is_unchanged { 1.0 } else { 0.0 },
        }
    }
}

/// A ratio as in `+5.0%`.
pub fn percent_change(ratio: f64) -> String {
    format!("{:+.1}%", 100.0 * (ratio - 1.0))
}

/// Holm's method: the chance that any of `changes` is wrongly called significant stays below 5%.
pub fn mark_significant(mut changes: Vec<&mut Change>) {
    changes.sort_by(|a, b| a.p.total_cmp(&b.p));
    let count = changes.len();
    for (rank, change) in changes.into_iter().enumerate() {
        if change.p * (count - rank) as f64 >= ALPHA {
            break;
        }
        change.significant = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_worked_by_hand() {
        // Both sides have a relative standard error of 0.1 / sqrt(3); t(0.975, 4) = 2.7764.
        let base = Summary::of(&[9.0, 10.0, 11.0]).unwrap();
        let other = Summary::of(&[18.0, 20.0, 22.0]).unwrap();
        let change = Change::between(&base, &other).unwrap();
        let reach = (2.7764 * (0.02f64 / 3.0).sqrt()).exp();
        assert!(
            (change.low - 2.0 / reach).abs() < 1e-3 && (change.high - 2.0 * reach).abs() < 1e-3,
            "{change:?}"
        );
        assert_eq!(Change::between(&Summary::of(&[1.0]).unwrap(), &other), None);
    }

    #[test]
    fn more_metrics_need_stronger_evidence() {
        let verdicts = |ps: &[f64]| {
            let mut changes: Vec<_> = ps
                .iter()
                .map(|&p| Change {
                    ratio: 1.0,
                    low: 1.0,
                    high: 1.0,
                    significant: false,
                    p,
                })
                .collect();
            mark_significant(changes.iter_mut().collect());
            changes
                .iter()
                .map(|change| change.significant)
                .collect::<Vec<_>>()
        };
        assert_eq!(verdicts(&[0.03]), [true]);
        assert_eq!(verdicts(&[0.03, 0.001, 0.5]), [false, true, false]);
    }
}
