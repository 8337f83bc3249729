"""The papers that a methods paragraph cites."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Citation:
    """``inline`` stands in plain text, where LaTeX has a citation of ``key``."""

    key: str
    inline: str
    fields: dict[str, str]

    @property
    def bibtex(self) -> str:
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in self.fields.items())
        return f"@article{{{self.key},\n{lines}}}\n"


NOLAN = Citation(
    "nolan2021frequentist",
    "[S. P. Nolan, L. Pezzè and A. Smerzi, arXiv:2105.12302 (2021)]",
    {
        "author": r"Nolan, Samuel P. and Pezz{\`e}, Luca and Smerzi, Augusto",
        "title": "Frequentist parameter estimation with supervised learning",
        "journal": "arXiv:2105.12302",
        "year": "2021",
    },
)
MEYER = Citation(
    "meyer2021fisher",
    "[J. J. Meyer, Quantum 5, 539 (2021)]",
    {
        "author": "Meyer, Johannes Jakob",
        "title": "Fisher information in noisy intermediate-scale quantum applications",
        "journal": "Quantum",
        "volume": "5",
        "pages": "539",
        "year": "2021",
        "doi": "10.22331/q-2021-09-09-539",
    },
)
HYLLUS = Citation(
    "hyllus2012fisher",
    "[P. Hyllus et al., Phys. Rev. A 85, 022321 (2012)]",
    {
        "author": r"Hyllus, Philipp and Laskowski, Wies{\l}aw and Krischek, Roland and Schwemmer, Christian "
        r"and Wieczorek, Witlef and Weinfurter, Harald and Pezz{\'e}, Luca and Smerzi, Augusto",
        "title": "Fisher information and multiparticle entanglement",
        "journal": "Phys. Rev. A",
        "volume": "85",
        "pages": "022321",
        "year": "2012",
        "doi": "10.1103/PhysRevA.85.022321",
    },
)
TOTH = Citation(
    "toth2012multipartite",
    "[G. Tóth, Phys. Rev. A 85, 022322 (2012)]",
    {
        "author": r"T{\'o}th, G{\'e}za",
        "title": "Multipartite entanglement and high-precision metrology",
        "journal": "Phys. Rev. A",
        "volume": "85",
        "pages": "022322",
        "year": "2012",
        "doi": "10.1103/PhysRevA.85.022322",
    },
)
CITATIONS = (NOLAN, MEYER, HYLLUS, TOTH)
