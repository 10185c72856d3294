# ttbar in the muon + jets and electron + jets channels, on CMS NanoAOD of 2018.
# Put your files in the folders below, or edit the paths, which start from this file's folder.
luminosity: 59830  # 1/pb

datasets:
  # An event that both recorded is counted in the first.
  SingleMuon: {files: samples/SingleMuon, data: true, triggers: HLT_IsoMu24}
  EGamma: {files: samples/EGamma, data: true, triggers: HLT_Ele32_WPTight_Gsf}
  TTToSemiLeptonic: {files: samples/TTToSemiLeptonic, cross_section: 365.3, group: ttbar}
  TTTo2L2Nu: {files: samples/TTTo2L2Nu, cross_section: 88.3, group: ttbar}
  WJetsToLNu: {files: samples/WJetsToLNu, cross_section: 61527, group: wjets}

golden_json: samples/golden.json
met_filters: [Flag_goodVertices, Flag_globalSuperTightHalo2016Filter, Flag_HBHENoiseFilter]

selection:
  jets: {min_pt: 30, max_eta: 2.4}

regions:
  one_b: count(leptons) == 1 and leptons[0].pt > 35 and count(jets) >= 4 and count(bjets) == 1
  two_b:
    cut: count(leptons) == 1 and leptons[0].pt > 35 and count(jets) >= 4 and count(bjets) >= 2
    blind: true

observables:
  ht: {value: sum(jets.pt), bins: 20, range: [120, 1120], label: '$H_\mathrm{T}$ [GeV]', log: true}
  mtw:
    value: sqrt(2 * leptons[0].pt * met.pt * (1 - cos(delta_phi(leptons[0], met))))
    bins: 20
    range: [0, 200]
    label: '$m_\mathrm{T}^W$ [GeV]'

weights:
  isr: {up: "PSWeight[0]", down: "PSWeight[2]", datasets: ttbar}
  fsr: {up: "PSWeight[1]", down: "PSWeight[3]", datasets: ttbar}

jet_variations:
  jes: {scale: 0.02}
  jer: {resolution: 0.05}

style:
  energy: 13
  labels: {ttbar: '$t\bar{t}$', wjets: '$W$ + jets', one_b: 1 b-tag, two_b: '$\geq$ 2 b-tags'}
