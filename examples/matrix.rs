//! Sums a matrix by `rows` or by `columns`. The work is the same, and the use of the caches is not.

use std::hint::black_box;

const SIZE: usize = 4096;

fn main() {
    let by_rows = match std::env::args().nth(1).as_deref() {
        Some("rows") => true,
        Some("columns") => false,
        _ => return eprintln!("usage: matrix rows|columns [PASSES]"),
    };
    let passes = std::env::args()
        .nth(2)
        .and_then(|passes| passes.parse().ok())
        .unwrap_or(2);
    let matrix = vec![1u32; SIZE * SIZE];
    let mut sum = 0u64;
    let (outer_step, inner_step) = black_box(if by_rows { (SIZE, 1) } else { (1, SIZE) });
    for outer in (0..SIZE).cycle().take(passes * SIZE) {
        for inner in 0..SIZE {
            sum += u64::from(black_box(&matrix)[outer * outer_step + inner * inner_step]);
        }
    }
    println!("{sum}");
}
