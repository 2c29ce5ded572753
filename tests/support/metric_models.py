"""Tiny random models of the architectures that the metrics load."""

import io
import json

import sentencepiece
import torch
import transformers as tf
from tokenizers import pre_tokenizers

from support.data import STORIES

LIMIT = 64
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())


def _save(folder, model_class, config, *others):
    torch.manual_seed(1)
    for part in (model_class(config), *others):
        part.save_pretrained(folder)
    return folder


def _numbered(tokens):
    return {token: at for at, token in enumerate(tokens)}


def _roberta_tokenizer():
    return tf.RobertaTokenizer(
        vocab=_numbered(["<s>", "<pad>", "</s>", "<unk>", "<mask>", *_BYTES]), merges=[]
    )


def gpt2(folder):
    tokenizer = tf.GPT2Tokenizer(vocab=_numbered(["<|endoftext|>", *_BYTES]), merges=[])
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": LIMIT, "initializer_range": 0.3}
    config = tf.GPT2Config(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes)
    return _save(folder, tf.GPT2LMHeadModel, config, tokenizer)


def roberta(folder):
    config = tf.RobertaConfig(vocab_size=261, max_position_embeddings=LIMIT + 2, **SMALL)
    return _save(folder, tf.RobertaForMaskedLM, config, _roberta_tokenizer())


def bart(folder):
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 64}
    both = {f"{half}_{key}": size for key, size in sizes.items() for half in ("encoder", "decoder")}
    config = tf.BartConfig(vocab_size=261, d_model=32, max_position_embeddings=LIMIT, init_std=0.3, **both)
    return _save(folder, tf.BartForConditionalGeneration, config, _roberta_tokenizer())


def clip(folder):
    vocabulary = _numbered([*_BYTES, *(f"{byte}</w>" for byte in _BYTES), "<|startoftext|>", "<|endoftext|>"])
    text = {"vocab_size": 514, "bos_token_id": 512, "eos_token_id": 513, "max_position_embeddings": LIMIT}
    config = tf.CLIPConfig(
        text_config=SMALL | text, vision_config=SMALL | {"image_size": 32, "patch_size": 8}, projection_dim=4
    )
    pixels = tf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    return _save(folder, tf.CLIPModel, config, tf.CLIPTokenizer(vocab=vocabulary, merges=[]), pixels)


def bert_bleurt(folder):
    letters = [prefix + letter for letter in "abcdefghijklmnopqrstuvwxyz." for prefix in ("", "##")]
    tokenizer = tf.BertTokenizer(vocab=_numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]))
    sizes = SMALL | {"max_position_embeddings": LIMIT, "initializer_range": 0.3}
    config = tf.BertConfig(vocab_size=len(tokenizer), num_labels=1, **sizes)
    return _save(folder, tf.BertForSequenceClassification, config, tokenizer)


def bleurt_20(folder):
    """The files of BLEURT-20's PyTorch copy. Returns the model that they hold, and its tokenizer."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(passage for story in STORIES for passage in story),
        model_writer=(pieces := io.BytesIO()),
        vocab_size=80,
        control_symbols=["[CLS]", "[SEP]"],
        minloglevel=2,
    )
    sizes = SMALL | {"vocab_size": 80, "max_position_embeddings": LIMIT, "initializer_range": 0.3}
    torch.manual_seed(0)
    model = tf.RemBertForSequenceClassification(
        tf.RemBertConfig(input_embedding_size=8, num_labels=1, **sizes)
    )
    weights = {
        key.replace("rembert", "bleurt").replace(
            "embedding_hidden_mapping_in", "embedding_projection"
        ): weight
        for key, weight in model.state_dict().items()
    }
    torch.save(
        weights | {"bleurt.embeddings.position_ids": torch.arange(LIMIT)}, folder / "pytorch_model.bin"
    )
    remote = {"AutoModelForSequenceClassification": "modeling.Bleurt"}
    config = sizes | {"model_type": "bleurt", "embedding_size": 8, "auto_map": remote}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "modeling.py").write_text("raise SystemExit('remote code ran')")
    (folder / "spm.model").write_bytes(pieces.getvalue())
    return model.eval(), sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue())
