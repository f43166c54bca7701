"""The data for discourse transfer: (head, marker, tail) from running text, or from Yelp-dm.

python main.py prepare --config=configs/transfer.py --input=PATH --output=DIR
"""

from ml_collections import ConfigDict

from input_pipeline.settings import default_settings


def get_config() -> ConfigDict:
    return ConfigDict({"paper": "transsent", "seed": 0, "data": default_settings("discourse_pairs")})
