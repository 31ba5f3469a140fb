//! Summaries of repeated runs, and whether two sets of runs differ.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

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
        (!values.is_empty()).then(|| Self {
            mean: values.mean(),
            stddev: (values.len() > 1).then(|| values.std_dev()),
            median: Data::new(values.to_vec()).median(),
            min: Statistics::min(values),
            max: Statistics::max(values),
            values: values.to_vec(),
        })
    }

    /// How many values lie far from the median, by the median absolute deviation, and by more than a tenth of it.
    pub fn outliers(&self) -> usize {
        let distances: Vec<f64> = self.values.iter().map(|value| (value - self.median).abs()).collect();
        let limit = (10.0 * Data::new(distances.clone()).median()).max(self.median / 10.0);
        distances.iter().filter(|&&distance| distance > limit).count()
    }
}

/// A ratio of means with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
    /// Set by [`judge`].
    pub significant: bool,
    pub p: f64,
}

impl Change {
    /// Welch's test on the logarithm of the ratio. It needs two runs a side and a base above zero.
    pub fn between(base: &Summary, other: &Summary) -> Option<Self> {
        let ratio = other.mean / base.mean;
        let error = |side: &Summary, unit: f64| Some((side.stddev? / unit).powi(2) / side.values.len() as f64);
        // A mean of zero has no logarithm, and no spread either: only the base's spread is left.
        let (a, b) = (error(base, base.mean)?, error(other, if ratio > 0.0 { other.mean } else { 1.0 })?);
        if !(base.mean > 0.0 && ratio >= 0.0 && (a + b + ratio).is_finite()) {
            return None;
        }
        if a + b < 1e-24 {
            let p = if (ratio - 1.0).abs() < 1e-9 { 1.0 } else { 0.0 };
            return Some(Self { ratio, low: ratio, high: ratio, significant: false, p });
        }
        let freedom =
            (a + b).powi(2) / (a * a / (base.values.len() - 1) as f64 + b * b / (other.values.len() - 1) as f64);
        let (student, spread) = (StudentsT::new(0.0, 1.0, freedom).ok()?, (a + b).sqrt());
        let reach = (student.inverse_cdf(0.975) * spread).exp();
        let distance = if ratio > 0.0 { ratio.ln().abs() } else { 1.0 };
        Some(Self {
            ratio,
            low: ratio / reach,
            high: ratio * reach,
            significant: false,
            p: 2.0 * student.sf(distance / spread),
        })
    }
}

/// Holm's method: the chance that any of `changes` is wrongly called significant stays below 5%.
pub fn judge<'a>(changes: impl Iterator<Item = &'a mut Change>) {
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by(|a, b| a.p.total_cmp(&b.p));
    for (left, change) in (1..=changes.len()).rev().zip(changes) {
        if change.p * left as f64 >= 0.05 {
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
        let (base, other) = (Summary::of(&[9.0, 10.0, 11.0]).unwrap(), Summary::of(&[18.0, 20.0, 22.0]).unwrap());
        let change = Change::between(&base, &other).unwrap();
        let reach = (2.7764 * (0.02f64 / 3.0).sqrt()).exp();
        assert!((change.low - 2.0 / reach).abs() < 1e-3 && (change.high - 2.0 * reach).abs() < 1e-3, "{change:?}");
        assert_eq!(Change::between(&Summary::of(&[1.0]).unwrap(), &other), None);
    }

    #[test]
    fn more_metrics_need_stronger_evidence() {
        let verdicts = |ps: &[f64]| {
            let mut changes: Vec<_> =
                ps.iter().map(|&p| Change { ratio: 1.0, low: 1.0, high: 1.0, significant: false, p }).collect();
            judge(changes.iter_mut());
            changes.iter().map(|change| change.significant).collect::<Vec<_>>()
        };
        assert_eq!(verdicts(&[0.03]), [true]);
        assert_eq!(verdicts(&[0.03, 0.001, 0.5]), [false, true, false]);
    }
}
