#[path = "../hub.rs"]
mod hub;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    hub::build(
        "Xenova/all-MiniLM-L6-v2",
        "MINILM",
        &["onnx/model.onnx", "tokenizer.json"],
        &["search.toml", "kernels.rs"],
    )
}
