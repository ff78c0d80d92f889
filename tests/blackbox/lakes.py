"""The object-store sink's backends, each with an independent reader: fastavro, DuckDB or pyiceberg."""

import io
import tempfile
import uuid
from pathlib import Path

import duckdb
import fastavro
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError

from harness.minio import BUCKET

BACKENDS = [f"{format}-{place}" for format in ("avro", "parquet", "iceberg") for place in ("local", "s3")]
TABLES = BACKENDS[-2:]


def duck():
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    return duckdb.connect(config=settings)


def parquet_rows(paths):
    query = "SELECT * FROM read_parquet(?, union_by_name = true, hive_partitioning = false)"
    return (
        duck().sql(query, params=[[str(path) for path in paths]]).to_arrow_table().to_pylist()
        if paths
        else []
    )


class Lake:
    """In S3, Cofferdam reaches it through `fronts`, and the readers directly."""

    def __init__(self, format, fixture, remote):
        self.format, self.name = format, uuid.uuid4().hex[:8]
        self.folder = fixture("tmp_path") / self.name
        self.minio = fixture("minio") if remote else None
        self.fronts = [fixture("s3_front")] if remote else []
        self.options = {"url": str(self.folder), "format": format}
        if self.minio:
            properties = self.minio.properties(self.fronts[0].url)
            self.options |= {"url": f"s3://{BUCKET}/{self.name}", "properties": properties}

    def sink(self, batch=None, **options):
        return {"object_store": {**self.options, **options}, **({"batch": batch} if batch else {})}

    def sinks(self, batch=None, **options):
        return {"lake": self.sink(batch, **options)}

    def paths(self):
        """Of all that it holds, from its root."""
        if self.minio:
            return [key.removeprefix(f"{self.name}/") for key in self.minio.keys(self.name)]
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())

    def read(self, path):
        return self.minio.get(f"{self.name}/{path}") if self.minio else (self.folder / path).read_bytes()

    def delete(self, path):
        if self.minio:
            self.minio.files.delete_file(f"{BUCKET}/{self.name}/{path}")
        else:
            (self.folder / path).unlink()

    def data_files(self):
        return [path for path in self.paths() if path.endswith(f".{self.format}")]

    def rows_by_file(self):
        return {path: self._rows([path]) for path in self.data_files()}

    def rows(self):
        return self._rows(self.data_files())

    def _rows(self, paths):
        if self.format == "avro":
            return [row for path in paths for row in fastavro.reader(io.BytesIO(self.read(path)))]
        with tempfile.TemporaryDirectory() as folder:
            copies = [Path(folder, f"{number}.parquet") for number in range(len(paths))]
            for copy, path in zip(copies, paths, strict=True):
                copy.write_bytes(self.read(path))
            return parquet_rows(copies)

    def commits(self):
        records = [path for path in self.paths() if "/commits/" in path and path.endswith(".json")]
        return max((int(Path(path).stem) for path in records), default=0)


class Table(Lake):
    """Local in the embedded catalog, or in S3 under Apache's REST catalog."""

    def __init__(self, fixture, remote):
        super().__init__("iceberg", fixture, remote)
        self.identifier = self.options["table"] = f"n{self.name}.t"
        self._url = fixture("catalog") if remote else None
        self._catalog = None
        if remote:
            self.fronts.append(fixture("catalog_front"))
            self.options["catalog"] = {"rest": self.fronts[1].url}

    @property
    def catalog(self):
        if self._catalog is None and self.minio:
            self._catalog = RestCatalog("tests", uri=self._url, **self.minio.for_iceberg())
        elif self._catalog is None:
            self.folder.mkdir(exist_ok=True)
            self._catalog = SqlCatalog("default", uri=f"sqlite:///{self.folder}/catalog.db")
        return self._catalog

    def create(self, schema, **more):
        """As another program would have."""
        self.catalog.create_namespace(f"n{self.name}")
        root = self.options["url"] if self.minio else f"file://{self.folder}"
        return self.catalog.create_table(self.identifier, schema, f"{root}/n{self.name}/t", **more)

    def table(self):
        try:
            is_there = self.minio or (self.folder / "catalog.db").exists()
            return self.catalog.load_table(self.identifier) if is_there else None
        except NoSuchTableError:
            return None

    def data_files(self):
        tasks = table.scan().plan_files() if (table := self.table()) else []
        return sorted(task.file.file_path.split(f"/{self.name}/", 1)[1] for task in tasks)

    def rows(self, **scan):
        return table.scan(**scan).to_arrow().to_pylist() if (table := self.table()) else []

    def commits(self):
        return table.metadata.last_sequence_number if (table := self.table()) else 0


def make_lake(backend, fixture):
    format, place = backend.split("-")
    return Table(fixture, place == "s3") if format == "iceberg" else Lake(format, fixture, place == "s3")
