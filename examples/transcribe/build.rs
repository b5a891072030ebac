#[path = "../hub.rs"]
mod hub;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    hub::build(
        "Xenova/whisper-tiny",
        "WHISPER",
        &["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx", "tokenizer.json"],
        &["whisper.toml", "kernels.rs"],
    )
}
