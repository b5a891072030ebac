/// From the real and the imaginary parts of a spectrum, side by side.
#[gearsmith::kernel]
fn power(parts: Row) -> Row {
    let (real, imaginary) = split(parts);
    real * real + imaginary * imaginary
}

/// As Whisper was trained on: a logarithm that reaches 80 dB below the loudest band.
#[gearsmith::kernel]
fn loudness(bands: Row) -> Row {
    let level = log10(maximum(bands, 1e-10));
    (maximum(level, max(level) - 8.0) + 4.0) / 4.0
}

#[gearsmith::kernel]
fn likeliest(logits: Row) -> PerRow<i64> {
    argmax(logits)
}
