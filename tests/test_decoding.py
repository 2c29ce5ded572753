"""The loop and the cached stepper, against transformers and against recomputing everything."""

from itertools import groupby

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from taleframe.decoding.loop import CHOOSERS, decode
from taleframe.decoding.settings import Decoding
from taleframe.decoding.stepping import CausalStepper, Step, Vocabulary
from taleframe.decoding.transformer import Transformer

SIZE = 12
END = 0  # so few tokens that passages end at many lengths
VOCABULARY = Vocabulary(["", ".", *(f" w{n}" for n in range(2, SIZE))], END)
CONTEXTS = [[(3 * album + n) % (SIZE - 1) + 1 for n in range(1 + 2 * album)] for album in range(8)]
LENGTHS = [3, 1, 2, 3, 2, 3, 1, 3]


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def language(request):
    torch.manual_seed(0)
    shared = {"vocab_size": SIZE, "initializer_range": 0.25, "bos_token_id": END, "eos_token_id": END}
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if request.param == "gpt2":
        return GPT2LMHeadModel(GPT2Config(**shared, **sizes, tie_word_embeddings=False)).eval()
    return LlamaForCausalLM(
        LlamaConfig(**shared, **sizes, intermediate_size=48, num_key_value_heads=2)
    ).eval()


def prompt_for(contexts):
    def prompt(row):
        # Only the last passage is kept, so prompts share a beginning and then part.
        earlier = [*row.told[-1], END] if row.told else []
        return [*contexts[row.album], *earlier, 2 if row.blind else 3 + len(row.told)]

    return prompt


def cached(language, contexts):
    return CausalStepper(
        Transformer(language.base_model, language.lm_head), lambda rows: list(map(prompt_for(contexts), rows))
    )


class Uncached:
    """Runs each row whole and alone at every step."""

    def __init__(self, language, contexts):
        self.language = language
        self.prompt = prompt_for(contexts)

    def start(self, rows):
        self.rows = [self.prompt(row) for row in rows]
        return self.run()

    def feed(self, tokens):
        self.rows = [[*row, token] for row, token in zip(self.rows, tokens, strict=True)]
        return self.run()

    def reorder(self, rows):
        self.rows = [self.rows[row] for row in rows]

    def run(self):
        states = [self.language.base_model(torch.tensor([row])).last_hidden_state[0] for row in self.rows]
        hidden = torch.nn.utils.rnn.pad_sequence(states, batch_first=True, padding_side="left")
        return Step(self.language.lm_head(hidden[:, -1]), hidden, hidden.any(-1))


def tell(stepper, lengths, seeds=None, vocabulary=VOCABULARY, **changes):
    stories = [[] for _ in lengths]
    decoding = Decoding(**{"max_tokens": 8} | changes)
    for album, passage in decode(stepper, vocabulary, decoding, lengths, seeds or range(len(lengths))):
        stories[album].append(passage)
    return stories


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"decoder": "greedy"}, {}),
        ({"decoder": "greedy", "min_tokens": 4}, {"min_new_tokens": 4}),
        ({"decoder": "beam", "beam_no_repeat": 0, "beams": 3}, {"num_beams": 3, "early_stopping": True}),
        ({"decoder": "beam"}, {"num_beams": 5, "early_stopping": True, "no_repeat_ngram_size": 2}),
    ],
)
def test_greedy_and_beam_agree_with_transformers(language, ours, theirs):
    told = tell(cached(language, CONTEXTS), [1] * len(CONTEXTS), **ours)
    for context, (passage,) in zip(CONTEXTS, told, strict=True):
        # Given vectors, `generate` counts lengths and repeats in the new tokens alone, as we do.
        vectors = language.get_input_embeddings()(torch.tensor([[*context, 3]]))
        tokens = language.generate(inputs_embeds=vectors, max_new_tokens=8, pad_token_id=END, **theirs)[0]
        assert list(passage) == [token for token in tokens.tolist() if token != END]
    assert len({passage for (passage,) in told}) > 3


@pytest.mark.parametrize("guidance", [0, 0.7])
@pytest.mark.parametrize("decoder", CHOOSERS)
def test_neither_the_cache_nor_the_batch_changes_a_story(language, decoder, guidance):
    changes = {"decoder": decoder, "guidance": guidance, "beams": 3, "candidates": 3}
    together = tell(cached(language, CONTEXTS), LENGTHS, **changes)
    assert [len(story) for story in together] == LENGTHS
    for album, story in enumerate(together):
        stepper = cached if album % 2 else Uncached
        assert tell(stepper(language, [CONTEXTS[album]]), [LENGTHS[album]], [album], **changes) == [story]


def test_contrastive_search_follows_its_formula(language):
    alpha = 0.6
    tokens = [*CONTEXTS[3], 3]
    expected = []
    with torch.no_grad():
        while len(expected) < 8 and END not in expected:
            probabilities = language(torch.tensor([tokens + expected])).logits[0, -1].softmax(-1)

            def score(token, probabilities=probabilities):
                states = language.base_model(torch.tensor([[*tokens, *expected, token]])).last_hidden_state[0]
                likeness = torch.cosine_similarity(states[:-1], states[-1:]).max()
                return (1 - alpha) * probabilities[token] - alpha * likeness

            expected.append(max(probabilities.topk(5).indices.tolist(), key=score))
    told = tell(cached(language, [CONTEXTS[3]]), [1], decoder="contrastive", alpha=alpha)
    assert told == [[tuple(token for token in expected if token != END)]]
    assert told != tell(cached(language, [CONTEXTS[3]]), [1])


class Fixed:
    """A model that gives the same distribution whatever it has read."""

    def __init__(self, seeing, blind=None):
        self.logits = {False: torch.tensor(seeing).log(), True: torch.tensor(blind or seeing).log()}

    def start(self, rows):
        self.blind = [row.blind for row in rows]
        return self.feed(rows)

    def feed(self, tokens):
        logits = torch.stack([self.logits[blind] for blind in self.blind])
        return Step(logits, torch.ones(len(logits), 2, 1), torch.ones(len(logits), 2, dtype=torch.bool))

    def reorder(self, rows):
        self.blind = [self.blind[row] for row in rows]


@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ({"decoder": "top-k", "top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"decoder": "nucleus", "top_p": 0.9}, [0.526, 0.316, 0.158, 0]),
        ({"decoder": "nucleus", "top_p": 0.4}, [1, 0, 0, 0]),
        ({"decoder": "top-k", "top_k": 2, "temperature": 0.5}, [0.735, 0.265, 0, 0]),
    ],
)
def test_samplers_draw_from_the_renormalised_head(changes, shares):
    stories = tell(Fixed([0, 0.5, 0.3, 0.15, 0.05]), [1] * 8, max_tokens=250, **changes)
    counts = torch.tensor(stories).flatten().bincount(minlength=5)[1:]
    assert (counts / counts.sum()).tolist() == pytest.approx(shares, abs=0.03)
    assert [count == 0 for count in counts] == [share == 0 for share in shares]
    assert stories == tell(Fixed([0, 0.5, 0.3, 0.15, 0.05]), [1] * 8, max_tokens=250, **changes)


def test_guidance_favours_a_plausible_word_that_the_photo_raises():
    model = Fixed([0.01, 0.5, 0.46, 0.03], blind=[0.01, 0.8, 0.19, 1e-9])
    assert tell(model, [1], max_tokens=1) == [[(1,)]]
    assert tell(model, [1], max_tokens=1, guidance=0.5) == [[(2,)]]


@settings(max_examples=25)
@given(st.lists(st.floats(0.01, 1), min_size=SIZE, max_size=SIZE), st.sampled_from(list(CHOOSERS)))
def test_a_model_stuck_on_one_thought_still_tells_whole_and_distinct_passages(weights, decoder):
    changes = {"decoder": decoder, "story_no_repeat": 3, "whole_passages": True, "min_tokens": 3}
    (story,) = tell(Fixed(weights), [5], **changes)
    assert len(set(story)) == 5
    assert all(3 <= len(passage) < 8 and passage[-1] == 1 for passage in story)
    words = ["".join(VOCABULARY.pieces[token] for token in passage).split() for passage in story]
    trigrams = [tuple(each[at : at + 3]) for each in words for at in range(1, len(each) - 2)]
    assert len(set(trigrams)) == len(trigrams)


def test_without_the_filters_it_repeats():
    assert tell(Fixed([0.1, 0.1, 0.8]), [2], max_tokens=4) == [[(2, 2, 2, 2)] * 2]


@pytest.mark.parametrize("decoder", ["greedy", "beam", "contrastive"])
def test_a_passage_of_one_sentence_is_long_enough_and_ends_at_its_stop(decoder):
    vocabulary = Vocabulary(["", ".", " sun", " rain"], 0)

    class Hasty:
        def start(self, rows):
            return self.feed(rows)

        def feed(self, tokens):
            logits = torch.tensor([-9.0, 3, 1, 0]).expand(len(tokens), 4)
            return Step(logits, torch.ones(len(tokens), 2, 1), torch.ones(len(tokens), 2, dtype=torch.bool))

        def reorder(self, rows):
            pass

    settings = Decoding(
        decoder=decoder, min_tokens=4, whole_passages=True, one_sentence=True, beam_no_repeat=0, beams=1
    )
    assert list(decode(Hasty(), vocabulary, settings, [1], [0])) == [(0, (2, 2, 2, 1))]


@pytest.mark.parametrize("most", [1, 2])
def test_only_so_many_passages_in_a_row_open_alike(language, most):
    model = Transformer(language.base_model, language.lm_head)  # with no memory, it would always open alike

    def longest_run(**settings):
        stepper = CausalStepper(model, lambda rows: [CONTEXTS[row.album] for row in rows])
        decoding = Decoding(min_tokens=1, **settings)
        told = sorted(decode(stepper, VOCABULARY, decoding, [8] * 8, [0] * 8), key=lambda pair: pair[0])
        return max(len(list(run)) for _, run in groupby(told, lambda pair: (pair[0], pair[1][0])))

    assert longest_run(same_opening=most) == most < longest_run(same_opening=most + 1)
