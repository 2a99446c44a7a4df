"""The vendors' API specifications, which validate the drivers' requests and the fake APIs'
responses. They are unpacked from Debian packages into build/specs on first use. No package is
installed, and no vendor client is instantiated."""

import fcntl
import functools
import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
import types
from urllib.parse import parse_qsl, urlsplit

import jsonschema

from harness import SOURCE

SPECS_DIRECTORY = SOURCE / "build/specs"
MODULES_PATH = "usr/lib/python3/dist-packages"


def unpack_package(package, *patterns, command_prefix=()):
    """Unpacks the modules of `package` that match `patterns`, and returns their root directory. The
    parent packages' __init__.py files are omitted, so their imports are not needed."""
    directory = SPECS_DIRECTORY / package
    SPECS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with open(SPECS_DIRECTORY / f"{package}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = directory / "patterns"
        if not stamp.exists() or stamp.read_text() != repr(patterns):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            subprocess.run([*command_prefix, "env", "-C", directory, "sh", "-ec", """
                apt-get -qq download "$0" || { apt-get -qq update && apt-get -qq download "$0"; }
                dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards "$@"
                rm ./*.deb""", package, *(f"./{MODULES_PATH}/{part}" for part in patterns)],
                           check=True)
            subprocess.run([sys.executable, "-Wignore", "-m", "compileall", "-q", directory])
            stamp.write_text(repr(patterns))
    if str(directory / MODULES_PATH) not in sys.path:
        sys.path.insert(0, str(directory / MODULES_PATH))
    return directory / MODULES_PATH


class DiscoveryDocument:
    """A Google API discovery document."""

    def __init__(self, path):
        self.document = json.loads(path.read_text())
        self.methods = list(self.iterate_methods(self.document))

    def iterate_methods(self, resource):
        for method in resource.get("methods", {}).values():
            pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", method.get("flatPath", method["path"]))
            yield re.compile(f"/{self.document['servicePath']}{pattern}"), method
        for inner in resource.get("resources", {}).values():
            yield from self.iterate_methods(inner)

    def match_method(self, verb, path, query):
        """Returns the API method that matches `verb` and `path`, and the path parameters."""
        (method, match), = [(method, match) for pattern, method in self.methods
                            if method["httpMethod"] == verb and (match := pattern.fullmatch(path))]
        parameters = self.document["parameters"] | method["parameters"]
        unknown_names = set(query) - set(parameters)
        assert not unknown_names, f"{method['id']} has no parameter {unknown_names}"
        for name, value in match.groupdict().items():
            assert re.fullmatch(parameters.get(name, {}).get("pattern", ".+"), value), name
        return method, match.groupdict()

    def resolve_reference(self, schema):
        return self.document["schemas"].get(schema.get("$ref"), schema)

    def get_member_schema(self, schema, key):
        member = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
        assert member, f"{schema.get('id')} has no field {key}"
        return member

    def validate_value(self, schema, value, is_request=False):
        assert not (is_request and schema.get("description", "").startswith("[Output Only]"))
        schema = self.resolve_reference(schema)
        python_types = {"object": dict, "array": list, "string": str, "integer": int,
                        "boolean": bool}
        expected_type = python_types[schema["type"]]
        assert type(value) is expected_type, f"{value!r} is not of type {schema['type']}"
        if schema["type"] == "object":
            for key, part in value.items():
                self.validate_value(self.get_member_schema(schema, key), part, is_request)
        elif schema["type"] == "array":
            for part in value:
                self.validate_value(schema["items"], part, is_request)
        elif schema["type"] == "string":
            assert value in schema.get("enum", [value]), f"{value} is not one of {schema['enum']}"
            default_pattern = r"\d+" if "int64" in schema.get("format", "") else "(?s).*"
            assert re.fullmatch(schema.get("pattern", default_pattern), value), value

    def apply_field_mask(self, schema, value, mask):
        """Returns the fields of `value` that `mask` selects, as in a partial response. Every field
        of `mask` must exist in `schema`."""
        schema = self.resolve_reference(schema)
        if not mask:
            return value
        if schema["type"] == "array":
            return [self.apply_field_mask(schema["items"], part, mask) for part in value]
        members = {key: self.get_member_schema(schema, key) for key in mask}
        return {key: self.apply_field_mask(members[name], part, mask[name])
                for key, part in value.items()
                if (name := "*" if "*" in mask else key) in mask}


def parse_field_mask(fields):
    """Parses a field mask such as "a,b/c(d,e)" into nested dicts."""
    roots = [{}]
    node = roots[0]
    for token in re.findall(r"[\w*]+|[(),]", fields):
        if token == "(":
            roots.append(node)
        elif token == ")":
            roots.pop()
        else:
            node = roots[-1] if token == "," else node.setdefault(token, {})
    assert len(roots) == 1
    return roots[0]


@functools.cache
def load_google_spec(name):
    """Loads the discovery document `name` from Debian 13's python3-googleapi, because Debian 12's
    package contains no discovery documents."""
    documents = "googleapiclient/discovery_cache/documents"
    directory = unpack_package("python3-googleapi", f"{documents}/compute.v1.json",
                               f"{documents}/cloudbilling.v1.json",
                               command_prefix=[SOURCE / ".ci/in-root", "24.11"])
    return DiscoveryDocument(directory / documents / f"{name}.v1.json")


class AzureModels:
    """The models of one API version of one service in Microsoft's SDK."""

    def __init__(self, package, operations=None):
        self.models = importlib.import_module(f"azure.mgmt.{package}.models")
        self.builders = operations and importlib.import_module(
            f"azure.mgmt.{package}.operations._{operations}_operations")

    def check_url(self, operation, verb, url, **arguments):
        """Asserts that the SDK builds the same `verb` and `url` for `operation` and `arguments`."""
        build = getattr(self.builders, f"build_{operation}_request")
        accepted_names = arguments.keys() & inspect.signature(build).parameters.keys()
        expected = build(**{name: arguments[name] for name in accepted_names})

        def split_url(url):
            return urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))

        assert (verb, split_url(url)) == (expected.method, split_url(expected.url))

    def validate_value(self, type_name, value, is_request=False):
        scalar_types = {"str": str, "int": int, "bool": bool, "float": (int, float),
                        "iso-8601": str}
        if type_name in scalar_types:
            assert isinstance(value,
                              scalar_types[type_name]), f"{value!r} is not of type {type_name}"
        elif type_name[0] in "[{":
            assert isinstance(value, list if type_name[0] == "[" else dict)
            for part in value if type_name[0] == "[" else value.values():
                self.validate_value(type_name[1:-1], part, is_request)
        else:
            self.validate_model(getattr(self.models, type_name), value, is_request)

    def validate_model(self, model, value, is_request):
        names = {entry["key"]: name for name, entry in model._attribute_map.items()}
        flattened = dict(value)
        if "properties" not in names:
            flattened |= {f"properties.{key}": part
                          for key, part in flattened.pop("properties", {}).items()}
        for key, part in flattened.items():
            assert key in names, f"{model.__name__} has no field {key}"
            self.validate_value(model._attribute_map[names[key]]["type"], part, is_request)
            choices = re.search(rf":vartype {names[key]}: str or\s+\S+\.(\w+)", model.__doc__)
            # The SDK's list of vmSize values is no longer maintained.
            if choices and key != "vmSize":
                assert part in [choice.value for choice in getattr(self.models, choices[1])], key
        for key, name in names.items():
            rules = model._validation.get(name, {})
            if rules.get("required"):
                assert key in flattened, f"{model.__name__} requires field {key}"
            assert not (is_request and key in flattened and
                        rules.get("readonly")), f"{key} is read-only"


@functools.cache
def load_azure_spec():
    versions = ["compute/v2022_08_01", "compute/v2021_07_01", "network/v2022_07_01"]
    unpack_package("python3-azure", "azure/core", "azure/mgmt/core",
                   *(f"azure/mgmt/{service}/_serialization.py"
                     for service in ("compute", "network")),
                   *(f"azure/mgmt/{version}/models" for version in versions),
                   *(f"azure/mgmt/{version}/_vendor.py" for version in versions[:2]),
                   f"azure/mgmt/{versions[0]}/operations/_virtual_machines_operations.py",
                   f"azure/mgmt/{versions[1]}/operations/_resource_skus_operations.py")
    return types.SimpleNamespace(compute=AzureModels("compute.v2022_08_01", "virtual_machines"),
                                 skus=AzureModels("compute.v2021_07_01", "resource_skus"),
                                 network=AzureModels("network.v2022_07_01"))


def check_schema(schema, value):
    jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker()).validate(value)


@functools.cache
def load_openstack_spec():
    """Loads Nova's and Keystone's request schemas, and Tempest's schemas for Nova's responses."""
    nova = unpack_package("python3-nova", "nova/api/openstack/compute/schemas/servers.py",
                          "nova/api/validation/parameter_types.py", "nova/objects/tag.py",
                          "nova/objects/instance.py")
    unpack_package("python3-keystone", "keystone/auth/schema.py",
                   "keystone/common/validation/parameter_types.py")
    unpack_package("python3-tempest", "tempest/lib/api_schema/response/compute")

    # Stub the schemas' imports: translation functions, and the MAX_TAG_* constants from modules
    # that need a database.
    for name in "nova.i18n", "keystone.i18n", "keystone.exception":
        sys.modules[name] = types.SimpleNamespace(_=str)
    for name in "tag", "instance":
        limits = re.findall(r"(?m)^(MAX_TAG_\w+) = (\d+)",
                            (nova / f"nova/objects/{name}.py").read_text())
        sys.modules[f"nova.objects.{name}"] = types.SimpleNamespace(
            **{key: int(value) for key, value in limits})

    replies = "tempest.lib.api_schema.response.compute"
    return types.SimpleNamespace(**{name: importlib.import_module(module) for name, module in {
        "requests": "nova.api.openstack.compute.schemas.servers",
        "logins": "keystone.auth.schema",
        "servers_v2_1": f"{replies}.v2_1.servers",
        "servers": f"{replies}.v2_63.servers",
        "flavors": f"{replies}.v2_61.flavors"}.items()})
