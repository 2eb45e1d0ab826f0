"""The league's transfer tasks: tables with an outcome `y`, and a `part` that is "source", "train" or "test".

The defaults of `auto` were chosen on the development half. No patient who is tested in one half is tested in the other,
except in eICU, whose few patients serve for different outcomes.
"""

from functools import cache

import numpy as np
import pandas as pd

SMALL, LARGE, MAX_LOCAL = 600, 8000, 2500
GUSTO = ["age", "sex", "Killip", "sysbp", "pulse", "miloc", "pmi", "height", "weight", "htn", "dia", "smk", "pan"]
GUSTO += ["fam", "prevcvd", "prevcabg", "ste", "ttr"]
DEFINED_BY = {"diabetes": ["hba1c", "glucose"], "hypertension": ["sbp", "dbp", "bp_medication"]}


def task(table, outcome, local, source=None, size=LARGE):
    """Half the local patients are tested. The source is a sample of the other rows, or of those named."""
    table = table.rename(columns={outcome: "y"})
    own = table.eval(local).to_numpy()
    other = table.eval(source).to_numpy() if source else ~own
    table = table.drop(columns=local.split()[0]).assign(part=np.where(own, "train", "source"))
    table = table[(own | other) & table["y"].notna()].sample(frac=1, random_state=0)
    ours, theirs = table[table["part"] == "train"].head(2 * MAX_LOCAL), table[table["part"] == "source"].head(size)
    ours = ours.assign(part=np.where(ours.groupby("y").cumcount() % 2, "test", "train"))
    return pd.concat([theirs, ours], ignore_index=True)


@cache
def cohorts(data):
    heart = pd.read_csv(data / "heart/patients.csv")
    heart = heart.assign(chol=heart["chol"].replace(0, np.nan), disease=1 * (heart["disease"] == "yes"))
    icu = pd.read_csv(data / "physionet2012/stays.csv", index_col="RecordID", na_values=["-1"])
    values = pd.read_parquet(data / "physionet2012/events.parquet").query("minute <= 1440")
    values = values.pivot_table("Value", "RecordID", "Parameter", "median", observed=True)
    icu = icu.drop(columns=["SAPS-I", "SOFA", "Length_of_stay", "Survival", "Weight"]).join(values)
    eicu = pd.read_csv(data / "eicu/stays.csv", index_col="stay_id").drop_duplicates("patient_id")
    values = (
        pd.read_csv(data / "eicu/hourly.csv.gz").query("hour <= 24").drop(columns="hour").groupby("stay_id").median()
    )
    eicu = eicu.assign(age=pd.to_numeric(eicu["age"].replace("> 89", "90"))).join(values.loc[:, values.count() > 300])
    breast = pd.read_csv(data / "breast/both.csv").query("event == 1 or days >= 1095")
    breast = breast.assign(event=1 * ((breast["event"] == 1) & (breast["days"] < 1095))).drop(columns=["id", "days"])
    dutch = pd.read_csv(data / "competing/breast.csv").query("status != 'censor' or time >= 5")
    dutch = dutch.assign(status=1 * ((dutch["status"] == "rec") & (dutch["time"] <= 5)))
    return {
        "heart": heart,
        "gusto": pd.read_csv(data / "gusto/patients.csv.gz")[["regl", "day30", *GUSTO]],
        "nhanes": pd.read_csv(data / "nhanes/adults.csv.gz").drop(columns="seqn"),
        "icu": icu,
        "eicu": eicu,
        "breast": breast,
        "dutch": dutch.drop(columns=["id", "time", "cox_risk_5y"]),
    }


def tasks(data):
    """By half, then by name."""
    tables = cohorts(data)

    def heart(hospital):
        return task(tables["heart"], "disease", f"hospital == '{hospital}'")

    def gusto(region, size):
        return task(tables["gusto"], "day30", f"regl == {region}", size=size)

    def nhanes(outcome, year, size):
        unused = {"statin", "death_5y", *DEFINED_BY.get(outcome, [])} - {outcome}
        return task(tables["nhanes"].drop(columns=list(unused)), outcome, f"year == {year}", "year <= 2001", size)

    def icu(outcome, unit, size):
        unused = {"In-hospital_death", "aki_day2"} - {outcome}
        return task(tables["icu"].drop(columns=list(unused)), outcome, f"ICUType == '{unit}'", size=size)

    def eicu(outcome, local):
        table = tables["eicu"]
        unused = {"patient_id", *table.loc[:, "icu_days":"drug_overdose"]} - {outcome}
        return task(table.drop(columns=list(unused)), outcome, f"unittype {local} 'Med-Surg ICU'")

    development = {
        "heart, Hungary": heart("hungarian"),
        "heart, Cleveland": heart("cleveland"),
        "GUSTO 2, small source": gusto(2, SMALL),
        "GUSTO 14": gusto(14, LARGE),
        "NHANES statin 2007": nhanes("statin", 2007, LARGE),
        "NHANES death 2003, small source": nhanes("death_5y", 2003, SMALL),
        "NHANES diabetes 2011, small source": nhanes("diabetes", 2011, SMALL),
        "ICU death, medical": icu("In-hospital_death", "medical", LARGE),
        "ICU kidney, coronary, small source": icu("aki_day2", "coronary", SMALL),
        "eICU sepsis": eicu("sepsis", "=="),
        "breast, Rotterdam": task(tables["breast"], "event", "cohort == 'rotterdam'"),
        "breast, Dutch development": task(tables["dutch"], "status", "cohort == 'development'"),
    }
    report = {
        "heart, Long Beach": heart("va"),
        "GUSTO 4, small source": gusto(4, SMALL),
        "GUSTO 12": gusto(12, LARGE),
        "NHANES statin 2013, small source": nhanes("statin", 2013, SMALL),
        "NHANES death 2009": nhanes("death_5y", 2009, LARGE),
        "NHANES hypertension 2015, small source": nhanes("hypertension", 2015, SMALL),
        "ICU death, surgical, small source": icu("In-hospital_death", "surgical", SMALL),
        "ICU kidney, cardiac surgery": icu("aki_day2", "cardiac surgery", LARGE),
        "eICU kidney failure": eicu("acute_renal_failure", "=="),
        "eICU respiratory failure": eicu("acute_respiratory_failure", "!="),
        "breast, Germany": task(tables["breast"], "event", "cohort == 'gbsg'"),
        "breast, Dutch validation": task(tables["dutch"], "status", "cohort == 'validation'"),
    }
    return {"development": development, "report": report}


def draws(table, repeats):
    """By size and repeat, the labelled local rows: stratified, with at least two events."""
    local = table[table["part"] == "train"]
    found = {("all", 0): local.index.to_numpy()}
    wanted = [(size, repeat) for size in (50, 400) for repeat in range(repeats if size < len(local) else 1)]
    for size, repeat in wanted:
        events = max(2, round(min(size, len(local)) * local["y"].mean()))
        shuffled = local.sample(frac=1, random_state=repeat)
        rows = pd.concat([shuffled[shuffled["y"] == 1].head(events), shuffled[shuffled["y"] == 0].head(size - events)])
        found[str(size), repeat] = np.sort(rows.index)
    return found
