import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/prometheus';
import * as stat from '@grafana/grafana-foundation-sdk/stat';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';

export const DATASOURCE = { type: 'prometheus', uid: '${datasource}' };

export interface Panel {
  title: string;
  unit: 'short' | 's' | 'percentunit';
  /** PromQL by legend. */
  queries: Record<string, string>;
  /** Red above this. */
  limit?: number;
  /** Red below this. */
  least?: number;
}

/** It would otherwise take the base colour, and a dead farm would be green. */
const NO_FIGURE: dashboard.SpecialValueMap = {
  type: dashboard.MappingType.SpecialValue,
  options: { match: dashboard.SpecialValueMatch.NullAndNan, result: { text: 'No data', color: 'red' } },
};

function thresholds({ limit, least }: Panel): dashboard.ThresholdsConfigBuilder {
  const red = limit === undefined ? [] : [{ value: limit, color: 'red' }];
  return new dashboard.ThresholdsConfigBuilder().mode(dashboard.ThresholdsMode.Absolute).steps(
    least === undefined
      ? [{ value: null, color: 'green' }, ...red]
      : [
          { value: null, color: 'red' },
          { value: least, color: 'green' },
        ],
  );
}

function targets({ queries }: Panel): DataqueryBuilder[] {
  return Object.entries(queries).map(([legend, expr], index) =>
    new DataqueryBuilder()
      .refId(String.fromCharCode(65 + index))
      .datasource(DATASOURCE)
      .expr(expr)
      .legendFormat(legend),
  );
}

/** Instant, so that a figure that is absent shows as such and not as its last value. */
export function figurePanel(panel: Panel): stat.PanelBuilder {
  return new stat.PanelBuilder()
    .title(panel.title)
    .datasource(DATASOURCE)
    .unit(panel.unit)
    .span(3)
    .mappings([NO_FIGURE])
    .height(4)
    .thresholds(thresholds(panel))
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['last']))
    .targets(targets(panel).map((target) => target.instant()));
}

export function chartPanel(panel: Panel): timeseries.PanelBuilder {
  const style =
    panel.limit === undefined ? common.GraphThresholdsStyleMode.Off : common.GraphThresholdsStyleMode.Dashed;
  return new timeseries.PanelBuilder()
    .title(panel.title)
    .datasource(DATASOURCE)
    .unit(panel.unit)
    .span(12)
    .height(8)
    .min(0)
    .fillOpacity(10)
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .thresholds(thresholds(panel))
    .thresholdsStyle(new common.GraphThresholdsStyleConfigBuilder().mode(style))
    .targets(targets(panel).map((target) => target.range()));
}
