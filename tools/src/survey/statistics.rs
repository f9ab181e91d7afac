//! Summaries of a series that take the same room however long it runs.

use std::collections::VecDeque;
use std::time::Duration;

const RECENT_VALUES: usize = 31;

#[derive(Default, Clone, Copy)]
pub struct Spread {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    squared_deviations: f64,
}

impl Spread {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        self.min = if self.count == 1 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        let from_old_mean = value - self.mean;
        self.mean += from_old_mean / self.count as f64;
        self.squared_deviations += from_old_mean * (value - self.mean);
    }

    pub fn deviation(&self) -> f64 {
        (self.squared_deviations / self.count.max(1) as f64).sqrt()
    }
}

/// The latest times of a series. Their median is not moved by a retry or a lost frame.
#[derive(Default)]
pub struct Recent(VecDeque<Duration>);

impl Recent {
    pub fn add(&mut self, time: Duration) {
        if self.0.len() == RECENT_VALUES {
            self.0.pop_front();
        }
        self.0.push_back(time);
    }

    pub fn median(&self) -> Option<Duration> {
        let mut times = Vec::from(self.0.clone());
        times.sort();
        times.get(times.len() / 2).copied()
    }
}
