"""T5 encoders as ONNX, with the graph structure of Hugging Face's export. Their activations overflow FP16."""

import io
import math
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

REPOSITORY = "google/flan-t5-small"
SENTENCES = (
    "Translate English to German: How old are you?",
    "Summarize: The committee met on Tuesday, discussed the budget for three hours, and postponed the vote.",
    "Is the sky blue?",
)
SYNTHETIC_VOCABULARY_SIZE = 128
BUCKET_COUNT = 32
MAX_DISTANCE = 128


class RmsNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class Attention(nn.Module):
    def __init__(self, width, head_count, head_width):
        super().__init__()
        self.head_count, self.head_width = head_count, head_width
        self.q, self.k, self.v = (nn.Linear(width, head_count * head_width, bias=False) for _ in range(3))
        self.o = nn.Linear(head_count * head_width, width, bias=False)

    def forward(self, x, bias):
        batch_size = x.shape[0]
        query, key, value = (
            projection(x).view(batch_size, -1, self.head_count, self.head_width).transpose(1, 2)
            for projection in (self.q, self.k, self.v)
        )
        context = (query @ key.transpose(2, 3) + bias).softmax(-1) @ value
        return self.o(context.transpose(1, 2).reshape(batch_size, -1, self.head_count * self.head_width))


class GatedFeedForward(nn.Module):
    def __init__(self, width, hidden_width):
        super().__init__()
        self.wi_0, self.wi_1 = (nn.Linear(width, hidden_width, bias=False) for _ in range(2))
        self.wo = nn.Linear(hidden_width, width, bias=False)

    def forward(self, x):
        gate = self.wi_0(x)
        gelu = 0.5 * gate * (1 + torch.tanh(math.sqrt(2 / math.pi) * (gate + 0.044715 * gate.pow(3))))
        return self.wo(gelu * self.wi_1(x))


class Residual(nn.Module):
    """A normalized sublayer with a skip connection. `name` is the sublayer's name in a checkpoint."""

    def __init__(self, width, name, sublayer):
        super().__init__()
        self.name, self.layer_norm = name, RmsNorm(width)
        self.add_module(name, sublayer)

    def forward(self, x, *arguments):
        return x + getattr(self, self.name)(self.layer_norm(x), *arguments)


class Block(nn.Module):
    def __init__(self, width, hidden_width, head_count, head_width):
        super().__init__()
        attention = Residual(width, "SelfAttention", Attention(width, head_count, head_width))
        feed_forward = Residual(width, "DenseReluDense", GatedFeedForward(width, hidden_width))
        self.layer = nn.ModuleList([attention, feed_forward])

    def forward(self, x, bias):
        return self.layer[1](self.layer[0](x, bias))


def compute_position_buckets(length):
    """Half of the buckets are for each direction. Half of those are exact, and the rest logarithmic."""
    positions = torch.arange(length)
    offset = positions[None, :] - positions[:, None]
    distance, direction_count, exact_count = offset.abs(), BUCKET_COUNT // 2, BUCKET_COUNT // 4
    fraction = torch.log(distance.float() / exact_count) / math.log(MAX_DISTANCE / exact_count)
    logarithmic = exact_count + (fraction * (direction_count - exact_count)).long()
    logarithmic = torch.min(logarithmic, torch.full_like(logarithmic, direction_count - 1))
    return (offset > 0).long() * direction_count + torch.where(distance < exact_count, distance, logarithmic)


class Encoder(nn.Module):
    def __init__(self, *, vocabulary_size, layer_count, width, hidden_width, head_count, head_width):
        super().__init__()
        self.embed_tokens = nn.Embedding(vocabulary_size, width)
        self.relative_attention_bias = nn.Embedding(BUCKET_COUNT, head_count)
        self.block = nn.ModuleList(Block(width, hidden_width, head_count, head_width) for _ in range(layer_count))
        self.final_layer_norm = RmsNorm(width)

    def forward(self, input_ids, attention_mask):
        x = self.embed_tokens(input_ids)
        mask = (1.0 - attention_mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        position_bias = self.relative_attention_bias(compute_position_buckets(input_ids.shape[1]))
        bias = position_bias.permute(2, 0, 1)[None] + mask
        for block in self.block:
            x = block(x, bias)
        return self.final_layer_norm(x)


def export_encoder(encoder):
    file, inputs, outputs = io.BytesIO(), ["input_ids", "attention_mask"], ["last_hidden_state"]
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs + outputs}
    names = {"input_names": inputs, "output_names": outputs, "dynamic_axes": axes}
    example = tuple(torch.ones(2, 8, dtype=torch.int64) for _ in inputs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(encoder.eval(), example, file, dynamo=False, opset_version=17, **names)
    return file.getvalue()


def download_file(name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(REPOSITORY, name)


def create_pretrained_encoder():
    """Return the encoder of flan-t5-small."""
    from safetensors.torch import load_file

    checkpoint = load_file(download_file("model.safetensors"))
    encoder = Encoder(vocabulary_size=32128, layer_count=8, width=512, hidden_width=1024, head_count=6, head_width=64)
    checkpoint_names = {
        "embed_tokens.weight": "shared.weight",
        "relative_attention_bias.weight": "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
    }
    weights = {name: checkpoint[checkpoint_names.get(name, f"encoder.{name}")] for name in encoder.state_dict()}
    encoder.load_state_dict(weights, assign=True)
    return export_encoder(encoder)


def tokenize_sentences(sentences=SENTENCES):
    """Return the pretrained encoder's inputs, padded to the longest sentence."""
    from examples import embeddings

    rows = embeddings.tokenize_sentences(Path(download_file("tokenizer.json")), list(sentences))
    length = max(map(len, rows))
    input_ids = np.array([np.pad(row, (0, length - len(row))) for row in rows], np.int64)
    return {"input_ids": input_ids, "attention_mask": (input_ids != 0).astype(np.int64)}


def create_synthetic_encoder():
    """Return three layers with random weights that fit FP16. The last two feed-forward outputs exceed 65,504."""
    sizes = {"width": 64, "hidden_width": 128, "head_count": 4, "head_width": 16}
    encoder = Encoder(vocabulary_size=SYNTHETIC_VOCABULARY_SIZE, layer_count=3, **sizes)
    generator = np.random.default_rng(0)
    weights = {}
    for name, parameter in encoder.state_dict().items():
        values = generator.standard_normal(parameter.shape, np.float32)
        if "layer_norm" in name:
            values = 1 + 0.1 * values
        elif name.startswith("block"):
            values *= (0.25 if ".q." in name else 1) / math.sqrt(parameter.shape[1])
        if name.startswith(("block.1.layer.1.Dense", "block.2.layer.1.Dense")):
            values *= 4000 if ".wo." in name else 4
        weights[name] = torch.from_numpy(values)
    encoder.load_state_dict(weights)
    return export_encoder(encoder)


def create_synthetic_inputs(lengths=(12, 20, 5)):
    """Return random inputs for the synthetic encoder, one padded row for each length."""
    attention_mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    input_ids = np.random.default_rng(1).integers(1, SYNTHETIC_VOCABULARY_SIZE, attention_mask.shape)
    return {"input_ids": input_ids * attention_mask, "attention_mask": attention_mask}
