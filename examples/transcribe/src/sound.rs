//! From a WAV file to the features that Whisper takes.

use std::f64::consts::TAU;

use gearsmith::{Tensor, View, Weights};
use hound::{SampleFormat, WavReader};
use rubato::{FftFixedIn, Resampler};

use crate::{Fallible, whisper};

pub const RATE: usize = 16_000;
pub const FRAMES: usize = 3000;
pub const HOP: usize = 160;
pub const BANDS: usize = 80;
const WINDOW: usize = 400;
const BINS: usize = WINDOW / 2 + 1;

/// One channel, at the rate of the model.
pub fn read(path: &str) -> Fallible<Vec<f32>> {
    let mut reader = WavReader::open(path)?;
    let spec = reader.spec();
    let step = 0.5f32.powi(i32::from(spec.bits_per_sample) - 1);
    let samples: Vec<f32> = match spec.sample_format {
        SampleFormat::Float => reader.samples().collect::<Result<_, _>>()?,
        SampleFormat::Int => reader.samples().map(|it| it.map(|it: i32| it as f32 * step)).collect::<Result<_, _>>()?,
    };
    let mono = samples.chunks(spec.channels.into()).map(|all| all.iter().sum::<f32>() / all.len() as f32);
    let mut mono = Vec::from_iter(mono);
    if spec.sample_rate as usize == RATE || mono.is_empty() {
        return Ok(mono);
    }
    let (mut resampler, mut resampled) = (FftFixedIn::new(spec.sample_rate as usize, RATE, 1024, 1, 1)?, Vec::new());
    // The silence pushes out what the resampler holds back.
    mono.resize(mono.len().next_multiple_of(1024) + 2048, 0.0);
    for piece in mono.chunks(1024) {
        resampled.extend(resampler.process(&[piece], None)?.concat());
    }
    Ok(resampled)
}

/// A Fourier transform under a Hann window, and triangular filters on Slaney's mel scale.
pub fn weights() -> Fallible<Weights> {
    let turn = Vec::from_iter((0..WINDOW).map(|at| (TAU * at as f64 / WINDOW as f64).cos() as f32));
    let wave = |at: usize| {
        let (time, is_sine, bin) = (at / (2 * BINS), at / BINS % 2, at % BINS);
        (0.5 - 0.5 * turn[time]) * turn[(time * bin + is_sine * WINDOW / 4) % WINDOW]
    };
    let (step, top) = (6.4f64.ln() / 27.0, 15.0 + 27.0 * 8f64.ln() / 6.4f64.ln());
    let hertz = |mel: f64| if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * step).exp() };
    let edges = Vec::from_iter((0..BANDS + 2).map(|edge| hertz(top * edge as f64 / (BANDS + 1) as f64)));
    let filter = |at: usize| {
        let (own, [low, middle, high]) =
            ((at / BANDS * RATE / WINDOW) as f64, [0, 1, 2].map(|it| edges[at % BANDS + it]));
        (((own - low) / (middle - low)).min((high - own) / (high - middle)).max(0.0) * 2.0 / (high - low)) as f32
    };
    let (waves, filters) =
        (Vec::from_iter((0..WINDOW * 2 * BINS).map(wave)), Vec::from_iter((0..BINS * BANDS).map(filter)));
    Ok(whisper::spectrum::pack(View::new(&waves, [WINDOW, 2 * BINS])?, View::new(&filters, [BINS, BANDS])?)?)
}

/// Of at most 30 seconds, frame by frame.
pub fn features(sound: &[f32], weights: &Weights) -> Fallible<Tensor> {
    let sample = |at: usize| sound.get(at.abs_diff(WINDOW / 2)).copied().unwrap_or(0.0);
    let padded = Vec::from_iter((0..FRAMES * HOP + WINDOW).map(sample));
    let bands = whisper::spectrum(View::strided(&padded, [FRAMES, WINDOW], [HOP as isize, 1])?, weights)?;
    Ok(whisper::loudness(View::new(bands.as_slice::<f32>()?, [FRAMES * BANDS])?)?)
}
