"""Where the benchmarks' data sets are published."""

from typing import NamedTuple

PACS_CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


class Remote(NamedTuple):
    url: str
    checksum: str | None = None  # "algorithm:hex"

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
                Remote(f"{_DOMAINNET}/domainnet/txt/{name.rpartition('/')[2]}_{split}.txt")
                for name in _DOMAINNET_MD5
                for split in ("train", "test")
            ),
            *(
                Remote(f"{_DOMAINNET}/{name}.zip", f"md5:{md5}")
                for name, md5 in _DOMAINNET_MD5.items()
            ),
        ],
    ),
}
