"""What a user would write with transformers alone: python benchmarks/stock.py FOLDER"""

import sys
from pathlib import Path

NAME = "HuggingFaceTB/SmolVLM-500M-Instruct"
TOKENS = 65
PROMPT = "Tell a short story about these photos, one sentence for each."

if __name__ == "__main__":
    import torch
    from PIL import Image
    from transformers import AutoModelForImageTextToText, AutoProcessor

    photos = [Image.open(photo).convert("RGB") for photo in sorted(Path(sys.argv[1]).glob("*.jpg"))]
    processor = AutoProcessor.from_pretrained(NAME, do_image_splitting=False, local_files_only=True)
    model = AutoModelForImageTextToText.from_pretrained(NAME, dtype=torch.float32, local_files_only=True)
    content = [*({"type": "image"} for _ in photos), {"type": "text", "text": PROMPT}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=prompt, images=photos, return_tensors="pt")
    tokens = model.generate(**inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False)
    print(inputs["input_ids"].shape[1], "tokens read:", processor.decode(tokens[0, -TOKENS:]))
