"""Tiny random models of the architectures that TARN-VIST and its rewards are built on."""

import torch
import transformers as tf

from support.metric_models import LIMIT, SMALL


def resnet(folder):
    torch.manual_seed(0)
    config = tf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 24], depths=[1, 1, 1])
    tf.ResNetForImageClassification(config).save_pretrained(folder)
    tf.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.875).save_pretrained(folder)
    return folder


def bert(folder):
    letters = [prefix + letter for letter in "abcdefghijklmnopqrstuvwxyz." for prefix in ("", "##")]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    tf.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = SMALL | {"max_position_embeddings": 2 * LIMIT, "initializer_range": 0.3}
    tf.BertForPreTraining(tf.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    return folder


def rewarded(frozen, **changes):
    """A few steps of reinforcement with tiny models. `a__b` is the setting a.b."""
    settings = {
        "epochs": 2,
        "batch_size": 3,
        "samples": 3,
        "max_tokens": 8,
        "learning_rate": 0.01,
        "topic_encoder": str(frozen / "siglip"),
        "phrase_encoder": str(frozen / "bert"),
        "coherence_model": str(frozen / "bert"),
        "candidates": "frequent",
    }
    named = {key.replace("__", "."): value for key, value in changes.items()}
    return {f"reinforce.{key}": value for key, value in settings.items()} | named


def tiny(frozen, **changes):
    """What turns `tarn-paper` into a recipe that trains in a second."""
    return {
        "model.encoder": str(frozen / "siglip"),
        "model.width": 24,
        "model.word_width": 12,
        "model.min_count": 1,
        "train.epochs": 2,
        "train.batch_size": 3,
        "train.learning_rate": 0.02,
        "decoding.max_tokens": 8,
        "decoding.min_tokens": 2,
    } | rewarded(frozen, **changes)
