# The four talks' studies, on samples that the shipped models never saw. Each target makes its samples and baselines in
# WORK, and leaves its results in plots/results, from which `make plots` draws.
.PHONY: studies top-studies flavour-studies systematics-studies filter-studies filter-chain-study plots

studies: top-studies flavour-studies systematics-studies filter-studies

plots: .venv/base
	$(BIN)/python plots/redraw.py

in_work = $(addprefix $(WORK)/,$1)

# Runs the analysis of that name beside its files.
$(WORK)/%.done: processors/studies/%.yaml
	cp $< $(WORK)
	$(HEPRECO) run $(WORK)/$*.yaml -o $(WORK)/$* --workers 1 --no-plots
	sed 's|$(WORK)/||g' $(WORK)/$*/results.json | xz > plots/results/$*.json.xz
	touch $@

# Top regression

top-studies: $(call in_work,$(addsuffix .done,tops tops_talk tops_four tops_baselines tops_scan tops_fine_tuning))

tt_test := tt -n 60000 --seed 231
tt_small_test := tt -n 30000 --seed 201
ttH_test := ttH -n 20000 --seed 202
ttH_particle_test := ttH -n 60000 --no-detector --seed 207
tttt_test := $(WORK)/tttt_test.lhe --no-detector --seed 212
ttW_test := $(WORK)/ttW_test.lhe --no-detector --seed 213
tt_particle_test := tt -n 30000 --no-detector --seed 214
tt_100k := tt -n 100000 --seed 125
tt_coarse := tt -n 20000 --seed 117 --settings processors/generation/coarse_detector.yaml
tt_coarse_test := tt -n 20000 --seed 219 --settings processors/generation/coarse_detector.yaml
SIZES := 2 10 50 200
$(foreach n,$(SIZES),$(eval ttH_particle_$(n)k := ttH -n $(n)000 --no-detector --seed 109))

$(WORK)/tttt_test.lhe:
	$(call sherpa,tttt,15000,212)
$(WORK)/ttW_test.lhe:
	$(call sherpa,ttW,20000,110)
$(WORK)/tttt_test.root: | $(WORK)/tttt_test.lhe
$(WORK)/ttW_test.root: | $(WORK)/ttW_test.lhe

# Epochs for each size of sample; those of the pooled networks give them the time that the transformer has.
epochs_2 := 30
epochs_10 := 16
epochs_50 := 7
epochs_200 := 3
$(WORK)/covariant_%k.onnx: $(WORK)/ttH_particle_%k.root
	$(TRAIN) --epochs $(epochs_$*)
$(WORK)/non_covariant_%k.onnx: $(WORK)/ttH_particle_%k.root
	$(TRAIN) --epochs $(epochs_$*) --network non-covariant
$(WORK)/gcn_200k.onnx: $(WORK)/ttH_particle_200k.root
	$(TRAIN) --epochs 7 --network gcn
$(WORK)/deep_sets_200k.onnx: $(WORK)/ttH_particle_200k.root
	$(TRAIN) --epochs 8 --network deep-sets

$(WORK)/cpt_nominal.onnx: $(WORK)/tt_100k.root
	$(TRAIN) --start-from cpt --epochs 2
$(WORK)/cpt_augmented.onnx: $(WORK)/tt_100k.root
	$(TRAIN) --start-from cpt --epochs 2 $(OWN_SETTINGS)
$(WORK)/fine_tuned.onnx: $(WORK)/tt_coarse.root
	$(TRAIN) --start-from cpt
$(WORK)/from_nothing.onnx: $(WORK)/tt_coarse.root
	$(TRAIN) --epochs 16

$(WORK)/tops.done: $(call in_work,tt_test.root ttH_test.root)
$(WORK)/tops_talk.done: $(call in_work,ttH_particle_test.root tt_particle_test.root ttW_test.root)
$(WORK)/tops_four.done: $(WORK)/tttt_test.root
$(WORK)/tops_baselines.done: $(call in_work,ttH_particle_test.root gcn_200k.onnx deep_sets_200k.onnx \
	$(SIZES:%=covariant_%k.onnx) $(SIZES:%=non_covariant_%k.onnx))
$(WORK)/tops_scan.done: $(call in_work,tt_small_test.root cpt_nominal.onnx cpt_augmented.onnx)
$(WORK)/tops_fine_tuning.done: $(call in_work,tt_coarse_test.root fine_tuned.onnx from_nothing.onnx)

# Flavour tagging

flavour-studies: $(call in_work,flavour.done flavour_baseline.done flavour_architectures.done)

tt_tracks_test := tt -n 120000 --tracks --seed 203
zprime_tracks_test := zprime -n 30000 --tracks --seed 204
tt_other_shower_test := tt -n 20000 --tracks --seed 205 --settings processors/generation/other_shower.yaml
tt_hl_lhc_test := tt -n 10000 --tracks --seed 206 --settings processors/generation/hl_lhc.yaml
tt_worn_tracker_test := tt -n 20000 --seed 207 --settings processors/generation/worn_tracker.yaml
TAGGERS := $(call in_work,gn2_short.onnx gn2_no_aux.onnx deep_sets_short.onnx likelihood.onnx)

$(TAGGERS): $(WORK)/tt_tracks.root $(WORK)/zprime_tracks.root
$(WORK)/flavour.done: $(call in_work,gn2_short.onnx $(addsuffix _test.root,tt_tracks zprime_tracks tt_worn_tracker))
$(WORK)/flavour_baseline.done: $(call in_work,deep_sets.onnx tt_tracks_test.root)
$(WORK)/flavour_architectures.done: $(TAGGERS) $(call in_work,$(addsuffix _test.root,tt_tracks zprime_tracks tt_other_shower tt_hl_lhc))

# Systematics-aware training

dilepton_test := tt-dilepton -n 200000 --seed 215
ttDM_100_test := ttDM -n 20000 --seed 216
dilepton_small := tt-dilepton -n 4000 --seed 119
ttDM_100_small := ttDM -n 4000 --seed 120
dilepton_particle := tt-dilepton -n 4000 --no-detector --seed 121
ttDM_100_particle := ttDM -n 4000 --no-detector --seed 122
dilepton_particle_test := tt-dilepton -n 14000 --no-detector --seed 217
ttDM_100_particle_test := ttDM -n 2000 --no-detector --seed 218

systematics-studies: $(WORK)/ttdm.done \
	$(call in_work,$(foreach s,dilepton ttDM_100,$s.root $s_more.root $s_small.root $s_particle.root $s_particle_test.root))
	$(RUN) processors/studies/systematics.py $(WORK) -o plots/results/systematics.json
	$(RUN) processors/studies/systematics_fit.py $(WORK) -o plots/results/systematics_fit.json

$(WORK)/ttdm.done: $(call in_work,dilepton_test.root ttDM_100_test.root)

# The generator-level filter

upsilon_scan := upsilon4s -n 150000 --seed 106
tt_hard := tt -n 100000 --hard-process --seed 107
upsilon_test := upsilon4s -n 300000 --seed 208
upsilon_ceiling_test := upsilon4s -n 40000 --seed 209 --settings processors/generation/skim_ceiling.yaml

filter-studies: $(call in_work,filter.done upsilon_scan.root upsilon_ceiling_test.root filter-ttbar.onnx filter-ttbar-boosted.onnx)
	$(RUN) benchmarks/filtering.py $(WORK)
	$(BIN)/python benchmarks/filtered_generation.py $(WORK)/filter-ttbar.onnx
	$(BIN)/python benchmarks/filtered_generation.py $(WORK)/filter-ttbar-boosted.onnx

$(WORK)/filter-ttbar.onnx $(WORK)/filter-ttbar-boosted.onnx: $(WORK)/tt_hard.root
$(WORK)/filter.done: $(WORK)/upsilon_test.root

# Pythia, the filter and Delphes, joined by pipes. CHAIN is a conda environment with conda-forge's delphes, pythia8,
# hepmc3, gxx and zstd.
CHAIN ?= $(CONDA_PREFIX)
chain_train := 25000 108
chain_test := 20000 220
chain_test_more := 45000 109

filter-chain-study: $(call in_work,chain_test.root chain_test_more.root filter-delphes.onnx)
	$(RUN) benchmarks/filter_chain/study.py $(WORK) $(CHAIN)/bin/DelphesHepMC3

$(WORK)/pythia_to_hepmc:
	mkdir -p $(WORK)
	$(CHAIN)/bin/*-conda-*-g++ -O1 -std=c++17 benchmarks/filter_chain/pythia_to_hepmc.cc -o $@ \
	  -I$(CHAIN)/include -L$(CHAIN)/lib -Wl,-rpath,$(CHAIN)/lib -lpythia8 -lHepMC3

$(WORK)/chain.tcl: | $(WORK)/pythia_to_hepmc
	cat $(CHAIN)/cards/delphes_card_ATLAS.tcl benchmarks/filter_chain/changes.tcl > $@

$(call in_work,chain_train.root chain_test.root chain_test_more.root): $(WORK)/%.root: | $(WORK)/chain.tcl
	benchmarks/filter_chain/plain.sh $(CHAIN) $(WORK)/$* $($*)

$(WORK)/filter-delphes.onnx: $(WORK)/chain_train.root
	$(HEPRECO) train $(<:.root=.hepmc3.zst) --labels $< $(OWN_SETTINGS) -o $@
