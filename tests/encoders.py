"""Tiny encoders in the file layouts of the real ones."""

import json
import string

from tests.samples import planted

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def tiny_roberta(folder, extra=(), **config):
    """As CodeBERT: vocab.json, merges.txt and a .bin file. As PDBERT and VulBERTa, it has no pooler."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import RobertaConfig, RobertaForMaskedLM

    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = ByteLevelBPETokenizer()
    markers = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *extra]
    texts = [item.sample.code for item in planted(50, 0)] + ["strcpy", "strlcpy"] * 9
    vocabulary.train_from_iterator(texts, special_tokens=markers, show_progress=False)
    vocabulary.save_model(str(folder))
    settings = RobertaConfig(vocab_size=vocabulary.get_vocab_size(), max_position_embeddings=130, **SIZES | config)
    settings.save_pretrained(folder)
    torch.manual_seed(0)
    torch.save(RobertaForMaskedLM(settings).state_dict(), folder / "pytorch_model.bin")
    return folder


def tiny_bert(folder, extra=(), **config):
    """As all-MiniLM-L6-v2: vocab.txt and safetensors."""
    import torch
    from transformers import BertConfig, BertModel

    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "void", "strcpy", "strlcpy", *letters, *string.punctuation]
    words += [f"##{letter}" for letter in letters] + [word for word in extra if word not in words]
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=128, **SIZES | config)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    return folder
