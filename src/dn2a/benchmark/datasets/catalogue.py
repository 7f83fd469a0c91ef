"""Where the benchmarks' data sets are published."""

from typing import NamedTuple

PACS_CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


class Remote(NamedTuple):
    url: str
    checksum: str  # "algorithm:hex"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class Entry(NamedTuple):
    terms: str
    files: list[Remote]


_PACS = (
    "https://huggingface.co/datasets/flwrlabs/pacs/resolve/394113073258ead631f617d2e13bb377c0715c4b"
)
_DOMAINNET = "http://csr.bu.edu/ftp/visda/2019/multi-source"
_DOMAINNET_MD5 = {
    "groundtruth/clipart": "cd0d8f2d77a4e181449b78ed62bccf1e",
    "infograph": "720380b86f9e6ab4805bb38b6bd135f8",
    "groundtruth/painting": "1ae32cdb4f98fe7ab5eb0a351768abfd",
    "quickdraw": "bdc1b6f09f277da1a263389efe0c7a66",
    "real": "dcc47055e8935767784b7162e7c7cca6",
    "sketch": "658d8009644040ff7ce30bb2e820850f",
}
# As TensorFlow Datasets records them.
_DOMAINNET_LISTS = {
    "clipart_test": "62c8e36aaba1c41ad9e249099739707220a44c08f167b37ef420f34a31628a6b",
    "clipart_train": "affdadf5f95a7583e6b98030a3d35007e2613ee4dd942393c5a705ec2b429312",
    "infograph_test": "413cfa54ac92e7e6b242f4f09fbd9c8ace85c4deaf3cb6c81ff6b68264460136",
    "infograph_train": "36b44cbd41a2915e0dc73b4f4be8862a6f3c220f93c8d63fb2439beeae3aefda",
    "painting_test": "11472b13b5188e09f06918b12eebb660588c97a20e43e268d9b02e3e37eb8f97",
    "painting_train": "f1da38d50a702fddf1329f85bc607d7a2abcae7e6aec75e1fd49cc1bd340d47b",
    "quickdraw_test": "2a00a60650a453c65c356da748fec54084a197272137c440e7d52d08947357bf",
    "quickdraw_train": "3a5edd3bc215772010eebc87f158707703dd7e48091d13b816af81326a9d1c0f",
    "real_test": "2b3f75bcde309aeb5931292084b2162e936b5f189e3bb1ad716f0f74c460864c",
    "real_train": "19d483256d24aef19e581b65eda8333fd918aef3eb733fe499ff384120e3a289",
    "sketch_test": "3fb48fca18c507c4321f007c3f62b308ec232ff6928cbfe2af64e76ec366e840",
    "sketch_train": "72f4bc6afa5702a1ccba800d0053c1427de87439dfaf246dbc9a2e71abfec54f",
}

CATALOGUE = {
    "pacs": Entry(
        "PACS is by Li, Yang, Song and Hospedales (ICCV 2017). This copy, flwrlabs/pacs, states no "
        "licence and has no split lists; use it for research and cite the authors.",
        [
            Remote(
                f"{_PACS}/data/train-00000-of-00001.parquet",
                "sha256:4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5",
            )
        ],
    ),
    "domainnet": Entry(
        "DomainNet is by Peng et al. (ICCV 2019), for non-commercial research and education only.",
        [
            *(
                Remote(f"{_DOMAINNET}/domainnet/txt/{name}.txt", f"sha256:{sha256}")
                for name, sha256 in _DOMAINNET_LISTS.items()
            ),
            *(
                Remote(f"{_DOMAINNET}/{name}.zip", f"md5:{md5}")
                for name, md5 in _DOMAINNET_MD5.items()
            ),
        ],
    ),
}
