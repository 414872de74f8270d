"""Detectors that fine-tune a pretrained model.

Symbols and markers that a stand-in's tokenizer lacks are added to it. Weights load as safetensors or weights-only.

LineVul scores a line by the attention that its tokens get in the first layer, summed over heads, which favours long
lines. The authors find their lines among the tokens, where a tab also ends a line. Ours are the file's own, so code
that is indented with tabs may rank differently.
"""
