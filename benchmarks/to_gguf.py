"""Convert SmolVLM or SmolLM2 to llama.cpp's 8-bit format: python benchmarks/to_gguf.py FOLDER [HUB_ID]

It writes language.gguf and, for a SmolVLM, vision.gguf. The default model is SmolVLM-500M.
The file gives no size for tiles, so that llama.cpp cuts none; some builds still read each photo twice.
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from stock import NAME
from tokenizers import Tokenizer
from transformers import AutoConfig

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0
FILES = ["*config.json", "chat_template.json", "tokenizer.json", "model.safetensors"]


def write_language(path, source, config, weights):
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokens = range(config.vocab_size)
    special = tokenizer.get_added_tokens_decoder()
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(list(map(tokenizer.id_to_token, tokens)))
    file.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(file)
    own = {}
    for name, weight in weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # its rotary pairs are neighbours
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        own[name.replace("text_model.", "")] = weight
    write(file, gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers), own)


def write_vision(path, source, config, weights):
    file = gguf.GGUFWriter(path, "clip")
    tower = config.vision_config
    pixels = json.loads((source / "preprocessor_config.json").read_text())
    file.add_clip_has_vision_encoder(True)
    file.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    file.add_vision_projector_scale_factor(config.scale_factor)
    file.add_vision_projection_dim(config.text_config.hidden_size)
    file.add_vision_image_size(tower.image_size)
    file.add_vision_image_mean(pixels["image_mean"])
    file.add_vision_image_std(pixels["image_std"])
    file.add_vision_patch_size(tower.patch_size)
    file.add_vision_block_count(tower.num_hidden_layers)
    file.add_vision_embedding_length(tower.hidden_size)
    file.add_vision_feed_forward_length(tower.intermediate_size)
    file.add_vision_head_count(tower.num_attention_heads)
    file.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
    file.add_vision_use_gelu(True)
    write(file, gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, tower.num_hidden_layers), weights)


def write(file, names, weights):
    for name, weight in weights.items():
        theirs = names.get_name(name, (".weight", ".bias"))
        array = weight.float().numpy()
        if array.ndim == 2 and "position" not in name:
            file.add_tensor(theirs, gguf.quantize(array, EIGHT_BITS), raw_dtype=EIGHT_BITS)
        else:
            file.add_tensor(theirs, array)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    model = sys.argv[2] if len(sys.argv) > 2 else NAME
    source = Path(snapshot_download(model, allow_patterns=FILES))
    config = AutoConfig.from_pretrained(source)
    weights = load_file(source / "model.safetensors")
    seeing = {name: weights.pop(name) for name in list(weights) if "vision" in name or "connector" in name}
    write_language(out / "language.gguf", source, config.get_text_config(), weights)
    if seeing:
        write_vision(out / "vision.gguf", source, config, seeing)
