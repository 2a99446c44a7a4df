"""Tests the metrics, alert rules and dashboard with promtool and a real Prometheus."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
from harness import SOURCE, wait_until
from standalone_helper import Site, find_free_port

RULES = SOURCE / "conf/prometheus-alerts.yml"
DASHBOARD = SOURCE / "conf/grafana-dashboard.json"
SCOPED_BUDGETS = ["limits.user_budgets.ann=0/day",
                  'limits.account_budgets.a={name: a"b, budget: 7/month}']


def fetch_page(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}{path}") as response:
        return response.read().decode()


@pytest.fixture(scope="module")
def port():
    """Yields the metrics port of a helper with two instances, a budget and pending jobs."""
    with contextlib.closing(Site()) as site:
        metrics_port = find_free_port()
        helper = site.start_helper(f"metrics=127.0.0.1:{metrics_port}", "limits.budget=100/day",
                                   "limits.max_price_per_hour=5", *SCOPED_BUDGETS)
        helper.launch_instances(2, "M")
        helper.run_pass({"waiting": [{"reason": "quota", "count": 3}], "unbounded": True})
        yield metrics_port


def test_metrics_endpoint_serves_output_accepted_by_promtool(port):
    page = fetch_page(port, "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    assert {'nodemgr_instances{size="M",state="booting"} 2', "nodemgr_price_per_hour 0.72",
            'nodemgr_waiting_jobs{reason="quota"} 3', "nodemgr_budget_worst_overrun +Inf",
            } <= set(page.splitlines())
    assert fetch_page(port, "/") is None


def test_metrics_include_account_labels_and_omit_user_labels_by_default(port):
    page = fetch_page(port, "/metrics")
    assert {'nodemgr_scoped_budget{scope="account",name="a%22b",period="month"} 7',
            'nodemgr_budgets_exhausted{scope="user"} 1'} <= set(page.splitlines())
    assert "ann" not in page


def test_metrics_include_user_labels_with_metrics_user_names():
    with contextlib.closing(Site()) as site:
        port = find_free_port()
        site.start_helper(f"metrics=127.0.0.1:{port}", "metrics_user_names=true",
                          *SCOPED_BUDGETS).run_pass()
        assert 'nodemgr_scoped_budget{scope="user",name="ann",period="day"} 0' in fetch_page(
            port, "/metrics")


def test_monitoring_files_and_docs_reference_only_served_metrics(port):
    served = set(re.findall(r"# TYPE (\w+)", fetch_page(port, "/metrics")))
    for path in (RULES, DASHBOARD):
        assert set(re.findall(r"nodemgr_\w+", path.read_text())) <= served
    assert set(re.findall(r"nodemgr_\w+", (SOURCE / "docs/monitoring.md").read_text())) == served


@pytest.mark.parametrize("alert, healthy, faulty", [
    ("Down", {"up": 1}, {"up": 0}),
    ("NotInCharge", {"nodemgr_info": 1, "nodemgr_active": 1}, {"nodemgr_active": 0}),
    ("Unhealthy", {"nodemgr_problems": 0}, {"nodemgr_problems": 2}),
    ("ProviderSilent", {"nodemgr_provider_listed_timestamp_seconds": 3590},
     {"nodemgr_provider_listed_timestamp_seconds": 5}),
    ("BudgetNearlySpent", {"nodemgr_budget": 10, "nodemgr_budget_spent": 8},
     {"nodemgr_budget_spent": 9.5}),
    ("ScopedBudgetNearlySpent", {"nodemgr_scoped_budget": 10, "nodemgr_scoped_budget_spent": 8},
     {"nodemgr_scoped_budget_spent": 9.5}),
    ("JobsBlocked", {"nodemgr_waiting_jobs": 0}, {"nodemgr_waiting_jobs": 4}),
])
def test_alert_rule_fires_only_for_unhealthy_metric_values(tmp_path, alert, healthy, faulty):
    def build_alert_test_case(values, firing):
        series = [{"series": name + '{job="nodemgr",instance="a",reason="quota"}',
                   "values": f"{value}+0x60"} for name, value in values.items()]
        expression = f'count(ALERTS{{alertname="Nodemgr{alert}",alertstate="firing"}}) or vector(0)'
        return {"interval": "1m", "input_series": series, "promql_expr_test": [
            {"expr": expression, "eval_time": "1h",
             "exp_samples": [{"labels": "{}", "value": firing}]}]}

    cases = [build_alert_test_case(healthy, 0), build_alert_test_case(healthy | faulty, 1)]
    cases_path = tmp_path / "cases.json"
    cases_path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    subprocess.run(["promtool", "test", "rules", cases_path], check=True)


def test_dashboard_queries_return_data_from_prometheus(port, tmp_path):
    config, web_port = tmp_path / "prometheus.json", find_free_port()
    config.write_text(json.dumps({"rule_files": [str(RULES)], "scrape_configs": [
        {"job_name": "nodemgr", "scrape_interval": "1s",
         "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}]}))

    def query_prometheus(expression):
        expression = expression.replace("$helper", ".*").replace("$__range", "1h")
        parameters = urllib.parse.urlencode({"query": expression})
        response = fetch_page(web_port, f"/api/v1/query?{parameters}")
        return response and json.loads(response)["data"]["result"]

    with subprocess.Popen(["prometheus", f"--config.file={config}", "--log.level=warn",
                           f"--storage.tsdb.path={tmp_path}/data",
                           f"--web.listen-address=127.0.0.1:{web_port}"]) as server:
        try:
            for panel in json.loads(DASHBOARD.read_text())["panels"]:
                for target in panel["targets"]:
                    wait_until(lambda: query_prometheus(target["expr"]),
                               f"data for {panel['title']}")
            assert query_prometheus("sum(nodemgr_instances)")[0]["value"][1] == "2"
        finally:
            server.terminate()
