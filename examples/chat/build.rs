#[path = "../hub.rs"]
mod hub;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    hub::build(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "SMOLLM2",
        &["onnx/model.onnx", "tokenizer.json"],
        &["chat.toml", "kernels.rs"],
    )
}
