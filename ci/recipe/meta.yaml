{% set project = load_file_data("pyproject.toml")["project"] %}
{% set version = load_file_regex(load_file="q2_taxoclass/__init__.py", regex_pattern='__version__ = "(.+)"')[1] %}

package:
  name: {{ project["name"] }}
  version: {{ version }}

source:
  path: ../..

build:
  noarch: python
  script: python -m pip install --no-deps --no-build-isolation .
  entry_points:
    - taxoclass = {{ project["scripts"]["taxoclass"] }}

requirements:
  host:
    - python {{ project["requires-python"] }}
    - pip
    - setuptools >=68
  run:
    - python {{ project["requires-python"] }}
{# conda-forge has two of them under other names, and dnaio comes from bioconda. #}
{% for dependency in project["dependencies"] %}
    - {{ dependency | replace("matplotlib", "matplotlib-base") | replace("zlib-ng", "python-zlib-ng") | replace(">=", " >=") }}
{% endfor %}

test:
  imports:
    - q2_taxoclass.estimators
  commands:
    - taxoclass --version
    - taxoclass get-reference

about:
  summary: {{ project["description"] }}
  license: BSD-3-Clause
  license_file: LICENSE
