from importlib.resources import files


def write_ergo_model(folder):
    """Mistral 7B's SentencePiece model, with Ergo's control tokens added. Gives the file's path."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString((files("mistral_common") / "data" / "tokenizer.model.v1").read_bytes())
    model.pieces.add(piece="<pad>", type=ModelProto.SentencePiece.CONTROL)
    for number in 0, 1, 2, 3, 4, 100:
        model.pieces.add(piece=f"<ctrl{number}>", type=ModelProto.SentencePiece.CONTROL)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    return str(folder / "tokenizer.model")
