"""Species that a microbiologist would look for first: pathogens, model organisms, and those of food and of the body.

The list is model-labelled and no authority. It decides only which member's name comes first in a group of tied
species, and never which species a read may be. Of close relatives, the one that usually names their group comes first.
"""

import re
from functools import cache

_EPITHETS = {
    "Escherichia": "coli",
    "Salmonella": "enterica",
    "Klebsiella": "pneumoniae oxytoca aerogenes",
    "Enterobacter": "cloacae hormaechei",
    "Citrobacter": "freundii koseri",
    "Serratia": "marcescens liquefaciens",
    "Shigella": "flexneri sonnei dysenteriae",
    "Yersinia": "pseudotuberculosis pestis enterocolitica",
    "Proteus": "mirabilis vulgaris",
    "Cronobacter": "sakazakii",
    "Pantoea": "agglomerans",
    "Erwinia": "amylovora",
    "Pectobacterium": "carotovorum",
    "Haemophilus": "influenzae parainfluenzae haemolyticus",
    "Pasteurella": "multocida",
    "Aggregatibacter": "actinomycetemcomitans aphrophilus",
    "Actinobacillus": "pleuropneumoniae",
    "Vibrio": "cholerae parahaemolyticus vulnificus harveyi splendidus anguillarum",
    "Aeromonas": "hydrophila salmonicida veronii",
    "Shewanella": "oneidensis putrefaciens",
    "Pseudomonas": "aeruginosa fluorescens putida syringae fragi",
    "Acinetobacter": "baumannii calcoaceticus lwoffii johnsonii",
    "Moraxella": "catarrhalis",
    "Legionella": "pneumophila",
    "Francisella": "tularensis",
    "Stenotrophomonas": "maltophilia",
    "Xanthomonas": "campestris oryzae",
    "Neisseria": "meningitidis gonorrhoeae subflava mucosa",
    "Bordetella": "pertussis bronchiseptica",
    "Burkholderia": "cepacia pseudomallei",
    "Ralstonia": "solanacearum pickettii",
    "Brucella": "melitensis abortus anthropi",
    "Bartonella": "henselae",
    "Rickettsia": "rickettsii prowazekii",
    "Rhizobium": "leguminosarum",
    "Agrobacterium": "tumefaciens",
    "Sinorhizobium": "meliloti",
    "Bradyrhizobium": "japonicum",
    "Cereibacter": "sphaeroides",
    "Acetobacter": "aceti pasteurianus",
    "Campylobacter": "jejuni coli fetus concisus",
    "Helicobacter": "pylori",
    "Bacillus": "subtilis cereus anthracis thuringiensis amyloliquefaciens licheniformis pumilus",
    "Priestia": "megaterium",
    "Geobacillus": "stearothermophilus",
    "Paenibacillus": "polymyxa",
    "Listeria": "monocytogenes",
    "Staphylococcus": "aureus epidermidis saprophyticus haemolyticus hominis",
    "Streptococcus": "mitis pneumoniae pyogenes agalactiae mutans salivarius thermophilus oralis sanguinis anginosus",
    "Enterococcus": "faecalis faecium",
    "Lactococcus": "lactis",
    "Lactobacillus": "crispatus acidophilus gasseri delbrueckii helveticus jensenii iners",
    "Lactiplantibacillus": "plantarum",
    "Lacticaseibacillus": "casei rhamnosus paracasei",
    "Limosilactobacillus": "reuteri fermentum",
    "Latilactobacillus": "sakei",
    "Levilactobacillus": "brevis",
    "Leuconostoc": "mesenteroides",
    "Pediococcus": "acidilactici pentosaceus",
    "Clostridium": "perfringens botulinum butyricum beijerinckii tetani",
    "Clostridioides": "difficile",
    "Faecalibacterium": "prausnitzii",
    "Blautia": "wexlerae obeum producta",
    "Roseburia": "intestinalis",
    "Veillonella": "parvula dispar atypica",
    "Bacteroides": "fragilis thetaiotaomicron ovatus uniformis",
    "Phocaeicola": "vulgatus dorei",
    "Prevotella": "melaninogenica intermedia",
    "Porphyromonas": "gingivalis",
    "Fusobacterium": "nucleatum",
    "Akkermansia": "muciniphila",
    "Bifidobacterium": "longum adolescentis bifidum breve animalis catenulatum",
    "Gardnerella": "vaginalis",
    "Cutibacterium": "acnes",
    "Corynebacterium": "diphtheriae glutamicum tuberculostearicum",
    "Mycobacterium": "tuberculosis avium leprae kansasii marinum",
    "Micrococcus": "luteus",
    "Actinomyces": "naeslundii israelii",
    "Rhodococcus": "erythropolis",
    "Streptomyces": "griseus coelicolor",
    "Chlamydia": "trachomatis",
    "Treponema": "pallidum denticola",
    "Borreliella": "burgdorferi",
    "Leptospira": "interrogans",
    "Methanobrevibacter": "smithii",
    "Saccharomyces": "cerevisiae",
    "Candida": "albicans parapsilosis tropicalis",
    "Debaryomyces": "hansenii",
    "Cryptococcus": "neoformans",
    "Malassezia": "restricta globosa",
    "Aspergillus": "fumigatus niger flavus",
    "Penicillium": "chrysogenum roqueforti",
    "Fusarium": "oxysporum graminearum solani",
    "Alternaria": "alternata",
    "Cladosporium": "cladosporioides herbarum",
    "Botrytis": "cinerea",
}


def place_among_well_known(genus: str, epithet: str = "") -> int:
    """Return a number that is lower for a better known name.

    The listed species come first, then the other species of their genera and those genera themselves, then all others.

    >>> place = place_among_well_known
    >>> place("Escherichia", "coli") < place("Shigella", "sonnei") < place("Shigella") < place("Conservatibacter")
    True
    """
    places = _places()
    genus = re.split(r"[^A-Za-z]", genus)[0]  # GTDB adds '_A', and SILVA writes 'Escherichia-Shigella'.
    return places.get((genus, epithet), places.get((genus, ""), len(places)))


@cache
def _places() -> dict[tuple[str, str], int]:
    species = [(genus, epithet) for genus, epithets in _EPITHETS.items() for epithet in epithets.split()]
    genera = [(genus, "") for genus in _EPITHETS]
    return {name: place for place, name in enumerate(species + genera)}
