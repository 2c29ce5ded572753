"""A chat model's tokenizer, for which a user's text is never a special token."""

from pathlib import Path

from tokenizers import Tokenizer

from taleframe.decoding.stepping import Tokens
from taleframe.errors import TaleframeError, first_line
from taleframe.text import one_line


class ChatTokenizer:
    def __init__(self, file: Path, family: str) -> None:
        """`family` names the models whose special tokens will be asked for."""
        try:
            self.tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # the library raises plain exceptions
            raise TaleframeError(f"Cannot load {file}: {first_line(error):.150}. Replace it.") from None
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._family = family

    def encode(self, text: str) -> list[int]:
        self.tokenizer.encode_special_tokens = True  # so "<image>" stays text; a copy would forget it
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def text(self, tokens: Tokens) -> str:
        return one_line(self.tokenizer.decode(list(tokens)).replace("\ufffd", ""))

    def pieces(self, size: int) -> list[str]:
        """Return the text of each of the first `size` tokens."""
        return list(self.tokenizer.decode_batch([[token] for token in range(size)]))

    def special(self, token: str) -> int:
        if (found := self.tokenizer.token_to_id(token)) is None:
            raise TaleframeError(
                f"The base model's tokenizer has no {token}. Name a {self._family} Instruct model."
            )
        return int(found)
