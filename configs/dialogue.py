"""The data for TransSent in dialogue: (head, marker, tail), each with the turns before it.

python main.py prepare --config=configs/dialogue.py --input=PATH --output=DIR
"""

from ml_collections import ConfigDict

from input_pipeline.settings import default_settings


def get_config() -> ConfigDict:
    return ConfigDict({"paper": "transsent", "seed": 0, "data": default_settings("dialogue_pairs")})
